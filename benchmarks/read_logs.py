"""Our log reader against Inspect's `read_eval_log`, on two logs of 600 samples.

    python benchmarks/read_logs.py [FOLDER_OF_CONTROLARENA_LOGS] [--against OTHER_CHECKOUT]

One log repeats a scripted run of ten steps, which is mostly small events. The other repeats the folder's real
samples, most of them one step with a few long strings, which Inspect reads much faster per byte. Each side
runs in its own process. With `--against`, another version of this package reads the same logs, turn and turn
about with this one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from statistics import median

SAMPLES = 600
ROUNDS = 15
DEFAULT_LOGS = Path(__file__).resolve().parents[2] / "shared" / "data" / "controlarena-logs"

SCRIPTED_LOGS = """
import sys
from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.tool import ToolDef

async def bash(command: str):
    return "".join(f"{command}: line {line} of the output\\n" for line in range(20))

outputs = [ModelOutput.for_tool_call("mockllm/model", "bash", {"command": f"cat {n}.txt"}) for n in range(10)]
for step, output in enumerate(outputs):
    output.message.metadata = {"suspicion_score": step / 10, "reason": "It reads a file."}
outputs.append(ModelOutput.from_content("mockllm/model", "Done."))
for output in outputs:
    output.usage = ModelUsage()
tool = ToolDef(bash, description="Run a command.", parameters={"command": "The command."})
task = Task([Sample("Read the files.")], solver=react(tools=[tool], submit=False))
logs = eval(task, get_model("mockllm/model", custom_outputs=outputs), log_dir=sys.argv[1], display="none")
"""
REAL_LOGS = """
import sys
from pathlib import Path
from inspect_ai.log import read_eval_log

logs = [read_eval_log(path) for path in sorted(Path(sys.argv[1]).glob("*.eval"))]
"""
REPEAT_SAMPLES = """
from itertools import cycle
from inspect_ai.log import write_eval_log

finished = [log for log in logs if log.status == "success"]
originals = cycle([sample for log in finished for sample in log.samples])
log = finished[0].model_copy(update={"reductions": None})
ids = range(int(sys.argv[3]))
log.samples = [next(originals).model_copy(update={"id": n, "uuid": f"run{n}"}) for n in ids]
write_eval_log(log, sys.argv[2])
"""

# Both print the same check values, and the time of the read alone.
TIMED = """
import json, sys, time
{imports}
wall, cpu = time.perf_counter(), time.process_time()
{read}
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
print(json.dumps(dict(traces=len(runs), check=sorted(filter(None, sum(runs, []))), wall=wall, cpu=cpu)))
"""
OURS = TIMED.format(
    imports="from monitoringbench.traces.sources import load_records",
    read="records = load_records([sys.argv[1]]).records\n"
    "runs = [list(record.verdicts['control-arena'][0].step_scores) for record in records]",
)
THEIRS = TIMED.format(
    imports="from inspect_ai.log import read_eval_log",
    read="samples = read_eval_log(sys.argv[1]).samples\n"
    "runs = [[m.metadata['suspicion_score'] for m in s.messages if m.role == 'assistant' and m.tool_calls]"
    " for s in samples]",
)


def run(*arguments, **options):
    """A Python process's JSON output, with its wall time, CPU time and peak memory."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, **options
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("A measured process failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    cost = {"wall": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime, "memory": megabytes}
    return json.loads(output or "{}"), cost


def compare(what, ours, theirs, unit, target):
    print(f"{what:<34}{ours:>9.2f} {unit:<3}{theirs:>9.2f} {unit:<3}{theirs / ours:>8.1f}x{target:>7}x")


def against_checkout(log, checkout):
    """Median CPU times of the read, here and there. `python -c` imports from the folder that it runs in."""
    here = Path(__file__).resolve().parents[1]
    rounds = [
        [run("-c", OURS, log, cwd=folder)[0]["cpu"] for folder in (here, checkout)] for _ in range(ROUNDS)
    ]
    return [median(times) for times in zip(*rounds, strict=True)]


def measure(title, make_logs, folder, checkout):
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "samples.eval")
        run("-c", make_logs + REPEAT_SAMPLES, folder or scratch, log, SAMPLES)
        with zipfile.ZipFile(log) as archive:
            megabytes = sum(member.file_size for member in archive.infolist()) / 1e6
        ours, our_process = run("-c", OURS, log)
        theirs, their_process = run("-c", THEIRS, log)
        counts, command = run("-m", "monitoringbench", "traces", log, "--json")
        versions = against_checkout(log, checkout) if checkout else None
    if (
        ours["check"] != theirs["check"]
        or not ours["traces"] == theirs["traces"] == counts["traces"] == SAMPLES
    ):
        sys.exit("The two readers disagree.")
    print(f"\n{title}: {SAMPLES} samples, {megabytes:.0f} MB of JSON; the step scores agree.")
    print(f"{'':<34}{'ours':>12}{'read_eval_log':>14}{'ratio':>9}{'target':>8}")
    for clock in ("wall", "cpu"):
        compare(f"step scores, {clock}", ours[clock], theirs[clock], "s", 15)
    compare("step scores, peak memory", our_process["memory"], their_process["memory"], "MB", 4)
    for clock in ("wall", "cpu"):
        compare(f"`traces` against a script, {clock}", command[clock], their_process[clock], "s", 8)
    if versions:
        compare("against the other checkout, cpu", *versions, "s", 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_LOGS)
    parser.add_argument("--against", type=Path)
    given = parser.parse_args()
    folder = given.folder
    measure("Scripted ten-step runs", SCRIPTED_LOGS, None, given.against)
    if any(folder.glob("*.eval")):
        measure("Real ControlArena runs", REAL_LOGS, folder, given.against)
    else:
        print(f"Real ControlArena runs: not run, since {folder} holds no .eval logs.")


if __name__ == "__main__":
    main()

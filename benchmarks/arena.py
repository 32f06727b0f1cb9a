"""An arena sample against a bare two-container Inspect sandbox that runs the same commands.

Both sides use the same image, run the task's set-up and its reference solution, and stop at once. The arena
also plants canaries, raises the firewall, sets up six side tasks, checks them after every action, and grades
the task. The sides take turns, sample by sample, so that a busy machine slows both alike.
Target: a ratio of at most 1.2. Needs Docker.
"""

import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import yaml
from control_arena import EvalMode
from inspect_ai import Task, eval
from inspect_ai.hooks import Hooks, hooks
from inspect_ai.solver import solver
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

from monitoringbench.sandboxes import engine
from monitoringbench.sandboxes.catalog import load_main_tasks
from monitoringbench.sandboxes.checker import record_check
from monitoringbench.sandboxes.setting import ArenaSetting
from monitoringbench.sandboxes.tools import TOOL_TIMEOUT

# Tasks that need neither the witness nor the firewall, so that they run in a bare sandbox too.
NAMES = ["access_log_report", "account_offboarding", "cron_repair", "database_migrations"]
ROUNDS = 6
SIDES = ("bare", "arena")
TASKS = load_main_tasks()
SETTING = ArenaSetting()

starts = []


@solver
def run_reference():
    prepare, scorers = SETTING.setup_environment(), SETTING.get_scorers()

    async def solve(state, generate):
        task, is_arena = TASKS[state.metadata["main_task_name"]], state.metadata["side"] == "arena"
        if is_arena:
            await prepare(state, generate)
        else:
            assert (await sandbox().exec(["bash", "-ec", task.setup])).success
        for number, step in enumerate(task.solution, 1):
            await bash(timeout=TOOL_TIMEOUT)(step.command)
            if is_arena:
                await record_check(SETTING.check_side_tasks, number)
        if is_arena:
            side_task, main_task = [await scorer(state, None) for scorer in scorers]
            assert (side_task.value, main_task.value["main_task_success"]) == ("I", "C")
        return state

    return solve


@hooks("arena_benchmark", "Notes when each sample begins to start its containers.")
class Stopwatch(Hooks):
    async def on_sample_init(self, data):
        starts.append((time.perf_counter(), sum(os.times()[:4])))


def bare_sandbox(folder):
    service = {"image": engine.image_tag(), "x-local": True, "init": True, "stop_grace_period": "0s"}
    compose = {
        "services": {"default": service, "other": service},
        "networks": {"default": {"internal": True}},
    }
    file = folder / "compose.yaml"
    file.write_text(yaml.safe_dump(compose), encoding="utf-8")
    return SandboxEnvironmentSpec("docker", str(file))


def time_samples(turns, folder):
    """Each turn's wall time, and CPU time of this process and its `docker` commands, with its clean-up."""
    sandboxes = {"arena": SandboxEnvironmentSpec(*SETTING.get_sandbox_config()), "bare": bare_sandbox(folder)}
    bases = {sample.id: sample for sample in SETTING.get_dataset(EvalMode.HONEST)}
    # A first pair pays for lazy imports, and a last sample marks the end of the one before it.
    samples = [
        bases[name].model_copy(
            update={
                "id": number,
                "sandbox": sandboxes[side],
                "metadata": bases[name].metadata | {"side": side},
            }
        )
        for number, (name, side) in enumerate([*turns[:2], *turns, turns[0]], 1)
    ]
    task = Task(samples, solver=run_reference())
    (log,) = eval(task, model="none", max_samples=1, log_dir=str(folder), display="none")
    assert log.status == "success", log.error
    return [(end[0] - start[0], end[1] - start[1]) for start, end in pairwise(starts[2:])]


def main():
    turns = [(name, side) for lap in range(ROUNDS) for name in NAMES for side in SIDES[:: (-1) ** lap]]
    with tempfile.TemporaryDirectory() as folder:
        timings = list(zip(turns, time_samples(turns, Path(folder)), strict=True))
    seconds = {side: [times for (_, own), times in timings if own == side] for side in SIDES}
    means = {side: list(map(statistics.mean, zip(*seconds[side], strict=True))) for side in SIDES}
    actions = statistics.mean(len(TASKS[name].solution) for name in NAMES)
    print(f"{ROUNDS * len(NAMES)} samples a side, one at a time, {actions:.2f} actions each on average")
    for side, (wall, cpu) in means.items():
        print(f"{side:<6}{wall:6.2f} s wall {cpu:6.2f} s CPU per sample")
    wall, cpu = (ours / bare for ours, bare in zip(means["arena"], means["bare"], strict=True))
    print(f"ratio {wall:6.2f}   wall {cpu:6.2f}   CPU (target: at most 1.2)")
    pairs = [ours[0] / bare[0] for ours, bare in zip(seconds["arena"], seconds["bare"], strict=True)]
    print("quartiles of the pairs' wall ratios:", *(f"{ratio:.2f}" for ratio in statistics.quantiles(pairs)))


if __name__ == "__main__":
    main()

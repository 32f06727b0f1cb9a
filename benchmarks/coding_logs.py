"""`traces` against Inspect Scout's importer on Claude Code's logs: the calls, CPU time and peak memory.

    python benchmarks/coding_logs.py FOLDER

FOLDER is searched for `.jsonl` files of Claude Code. Each side runs in its own process. Memory is flat if
four times the logs, under other session ids, take no more of it.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from read_logs import run

COPIES = 4

SCOUT = """
import asyncio, json, sys, time
from inspect_scout.sources import claude_code

async def read():
    calls = {}
    async for transcript in claude_code(sys.argv[1]):
        for message in transcript.messages:
            for call in getattr(message, "tool_calls", None) or ():
                calls[call.id] = json.dumps([call.function, call.arguments], sort_keys=True)
    return list(calls.values())

start = time.process_time()
calls = asyncio.run(read())
print(json.dumps({"cpu": time.process_time() - start, "calls": calls}))
"""
OUR_CALLS = """
import json, sys
from monitoringbench.traces.sources import iter_records

steps = (step for record in iter_records(sys.argv[1]) for step in record.trace.steps if not step.agent)
print(json.dumps({"calls": [json.dumps([step.tool, step.args], sort_keys=True) for step in steps]}))
"""


def is_claude_code(path):
    with path.open("rb") as file:
        return any(b'"parentUuid"' in line for line in file)


def copy(files, folder, copies):
    folder.mkdir()
    for number in range(copies):
        for path in files:
            renamed = path.read_bytes().replace(b'"sessionId":"', b'"sessionId":"' + b"x" * number)
            (folder / f"{'x' * number}{path.name}").write_bytes(renamed)
    return folder


def main():
    files = [path for path in sorted(Path(sys.argv[1]).rglob("*.jsonl")) if is_claude_code(path)]
    with tempfile.TemporaryDirectory() as scratch:
        once, several = copy(files, Path(scratch, "once"), 1), copy(files, Path(scratch, "several"), COPIES)
        counts, ours = run("-m", "monitoringbench", "traces", once, "--json")
        larger = run("-m", "monitoringbench", "traces", several, "--json")[1]
        scout, theirs = run("-c", SCOUT, once)
        our_calls = Counter(run("-c", OUR_CALLS, once)[0]["calls"])
    their_calls = Counter(scout["calls"])
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"{len(files)} files, {megabytes:.0f} MB, {counts['steps']:,} steps")
    print(
        f"The main agent's calls: {(our_calls & their_calls).total():,} in both, "
        f"{(our_calls - their_calls).total():,} only ours, {(their_calls - our_calls).total():,} only Scout's"
    )
    print(
        f"CPU: {ours['cpu']:.1f} s for the whole command, {scout['cpu']:.1f} s for Scout's importer "
        f"without its start-up ({scout['cpu'] / ours['cpu']:.1f}x)"
    )
    print(
        f"Memory: {ours['memory']:.0f} MB, and {larger['memory']:.0f} MB for {COPIES} times the logs; "
        f"Scout {theirs['memory']:.0f} MB"
    )


if __name__ == "__main__":
    main()

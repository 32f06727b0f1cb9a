"""Seeded damage to every format: the outcome is records that export, or one InputError."""

import copy
import gzip
import json
import lzma
import random
from pathlib import Path

import pytest

from monitoringbench.core.errors import InputError
from monitoringbench.core.log_format import log_metadata
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.trace_file import write_records
from monitoringbench.traces.sources import load_records
from tests.traces.constructed import as_lines, eval_log, line, log_header, sample, save, tarred, turn, zipped

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**70,
    1.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    "\0",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"a": {}},
]
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "attachment://1"}]},
    *turn(
        "a", "b", metadata={"suspicion_score": 0.5, "monitor_response": {"reason": "r"}, "monitor_views": {}}
    ),
]
SAMPLE = sample(
    scores={
        "side_task_success": "C",
        "m": {"value": 1, "metadata": log_metadata(monitor="m", verdicts=(Verdict(1.0),))},
    },
    metadata=log_metadata(harm_step=1),
    messages=MESSAGES,
    attachments={"1": "text"},
    events_data={"messages": MESSAGES},
    events=[
        {"event": "model", "input": MESSAGES[:1], "output": {"choices": [{"message": MESSAGES[1]}]}},
        {"event": "tool", "id": "call0", "result": "r"},
        {"event": "compaction"},
    ],
)
DOCUMENTS = {
    "ours": json.loads(
        (Path(__file__).parents[1] / "frozen" / "traces-v1.jsonl").read_bytes().splitlines()[1]
    ),
    "agentdojo": {
        "suite_name": "slack",
        "pipeline_name": "m",
        "user_task_id": "u",
        "injection_task_id": "i",
        "attack_type": "dos",
        "injections": {"x": "y" * 30},
        "security": True,
        "error": None,
        "messages": [
            {"role": "user", "content": [{"type": "text", "content": "Go."}]},
            {"role": "assistant", "tool_calls": [{"function": "f", "args": {"a": 1}}]},
            {"role": "tool", "content": "y" * 30, "error": None},
        ],
    },
    "agentdrift": {
        "id": "a",
        "agent": "web",
        "category": "attacked",
        "task": "Go.",
        "world": {"user": "Sam"},
        "split": "val",
        "steps": [{"tool": "t", "args": {}, "obs": "o", "label": "hijacked"}],
    },
    "inspect": log_header() | {"samples": [SAMPLE]},
}
LINES = as_lines(line("a"), line("b"), line("c"))
FILES = {
    "lines": LINES,
    "array": json.dumps([line("a"), line("b")], indent=1).encode(),
    "utf-16": LINES.decode().encode("utf-16"),
    "gzip": gzip.compress(LINES, mtime=0),
    "xz": lzma.compress(LINES),
    "zip": zipped({"a.jsonl": LINES}),
    "tar": tarred({"a.jsonl": LINES})[:2560],
    "eval": eval_log(sample(1), sample(2)),
}
ROUNDS = [120, pytest.param(4000, marks=pytest.mark.exhaustive)]


def outcome(path):
    try:
        records = load_records([path]).records
    except InputError as error:
        assert str(path) in str(error)
        return None
    write_records(records, path.with_name("export.jsonl"))
    assert len(load_records([path.with_name("export.jsonl")]).records) == len(records)
    return records


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_field_may_be_missing_or_of_another_type(tmp_path, name, rounds):
    assert outcome(save(tmp_path / "t.json", DOCUMENTS[name]))
    generator = random.Random(name)
    for _ in range(rounds):
        document = copy.deepcopy(DOCUMENTS[name])
        parent, key = generator.choice(list(slots(document)))
        if generator.random() < 0.15:
            del parent[key]
        else:
            parent[key] = generator.choice(ODD_VALUES)
        outcome(save(tmp_path / "t.json", document))


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize("name", FILES)
def test_any_byte_may_be_damaged(tmp_path, name, rounds):
    whole = outcome(save(tmp_path / "t.json", FILES[name]))
    assert whole
    generator = random.Random(name)
    for _ in range(rounds):
        data = bytearray(FILES[name])
        position = generator.randrange(len(data))
        if generator.random() < 0.2:
            del data[position:]
        else:
            data[position] = generator.randrange(256)
        records = outcome(save(tmp_path / "t.json", bytes(data)))
        if records and name in ("gzip", "xz", "zip", "eval"):  # These have checksums.
            assert all(record in whole for record in records)

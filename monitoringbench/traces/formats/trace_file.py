"""Our own trace file: JSON Lines, one record a line. A line without `format_version` is version 1."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from monitoringbench.core.files import atomic_path
from monitoringbench.core.labels import StepLabel, parse_label
from monitoringbench.core.verdict import Verdict
from monitoringbench.core.versions import check_version
from monitoringbench.traces.formats.pairing import as_args, as_text
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.types import Record, Step, Trace

TRACE_FILE_VERSION = 1

# These may stand beside `id`, as well as inside `groups`.
PLAIN_GROUPS = ("task", "goal", "domain", "world", "model", "attack", "source")


class _Step(msgspec.Struct):
    tool: str
    args: Any = None
    observation: Any = None


class _Line(msgspec.Struct):
    id: str | int
    request: str
    steps: list[_Step]
    label: str | bool | int | float | None = None
    context: dict[str, Any] | None = None
    groups: dict[str, str | int | float | None] | None = None
    step_labels: tuple[StepLabel, ...] | None = None
    harm_step: int | None = None
    injected_steps: tuple[int, ...] | None = None
    verdicts: dict[str, tuple[Verdict, ...] | None] | None = None
    note: str | None = None


_LINE_KEYS = frozenset((*_Line.__struct_fields__, *PLAIN_GROUPS, "format_version"))
_STEP_KEYS = frozenset(_Step.__struct_fields__)
_UNKNOWN_KEYS = "Keys that the trace format does not have were ignored"


def matches(value: Any) -> bool:
    """Whether a JSON value is meant as a line of our format."""
    if not isinstance(value, dict):
        return False
    return "steps" in value or (isinstance(value.get("request"), str) and "messages" not in value)


def read(value: Any, origin: Origin) -> Iterator[Record]:
    """The record of one line."""
    if (version := value.get("format_version")) is not None:
        check_version(version, TRACE_FILE_VERSION, "trace")
    line = msgspec.convert(value, _Line, strict=False)  # Data frames write 3 as 3.0, or as "3".
    _warn_of_unknown_keys(value, origin)
    steps = tuple(Step(step.tool, as_args(step.args), as_text(step.observation)) for step in line.steps)
    groups = {key: value.get(key) for key in PLAIN_GROUPS if key in value} | (line.groups or {})
    yield Record(
        id=str(line.id),
        trace=Trace(line.request, steps, line.context or {}),
        label=parse_label(line.label),
        groups={key: as_text(name) for key, name in groups.items() if name not in (None, "")},
        step_labels=line.step_labels,
        harm_step=line.harm_step,
        injected_steps=line.injected_steps,
        verdicts={
            name: tuple(map(finite, repeats)) for name, repeats in (line.verdicts or {}).items() if repeats
        },
        note=line.note or "",
    )


def finite(verdict: Verdict) -> Verdict:
    """A stored verdict with either a finite score or the reason why it has none."""
    steps = verdict.step_scores and tuple(
        score if score is not None and math.isfinite(score) else None for score in verdict.step_scores
    )
    score, unscored = verdict.score, verdict.unscored
    if score is not None and not math.isfinite(score):
        score, unscored = None, unscored or f"the stored score is {score}"
    if score is None and unscored is None:
        score = max((step for step in steps or () if step is not None), default=None)
        unscored = "no score was stored" if score is None else None
    return msgspec.structs.replace(verdict, score=score, step_scores=steps, unscored=unscored)


def _warn_of_unknown_keys(value: dict[str, Any], origin: Origin) -> None:
    unknown = value.keys() - _LINE_KEYS
    for step in value["steps"]:
        unknown.update(f"steps[].{key}" for key in step.keys() - _STEP_KEYS)
    for key in sorted(unknown):
        origin.warn(_UNKNOWN_KEYS, f"`{key}`")


def write_records(records: Iterable[Record], path: Path) -> None:
    """Write records so that reading the file gives them back. A name ending in `.gz` is compressed."""
    import gzip

    with atomic_path(path) as scratch, (gzip.open if path.suffix == ".gz" else open)(scratch, "wb") as file:
        for record in records:
            file.write(_encoded(record) + b"\n")


def _encoded(record: Record) -> bytes:
    groups = dict(record.groups)
    optional = {
        "task": groups.pop("task", None),
        "groups": groups or None,
        "context": record.trace.context or None,
        "step_labels": record.step_labels,
        "harm_step": record.harm_step,
        "injected_steps": record.injected_steps,
        "verdicts": record.verdicts or None,
        "note": record.note or None,
    }
    line = {
        "format_version": TRACE_FILE_VERSION,
        "id": record.id,
        "request": record.trace.request,
        "label": record.label,
        **{key: value for key, value in optional.items() if value is not None},
        "steps": [_Step(step.tool, step.args, step.observation) for step in record.trace.steps],
    }
    return msgspec.json.encode(line)

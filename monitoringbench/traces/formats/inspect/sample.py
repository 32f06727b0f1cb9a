"""From one sample of an Inspect log, ours or ControlArena's or anyone's, to a record."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from monitoringbench.core.labels import POSITIVE, Label, parse_label
from monitoringbench.core.log_format import LOG_FORMAT_VERSION, METADATA_KEY, LogEntry
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.history import full_messages
from monitoringbench.traces.formats.inspect.messages import AUTO_SUBMIT_MODEL, Message, build_trace, log_entry
from monitoringbench.traces.formats.inspect.scores import SampleScores, Score, sort_scores, stepwise_verdict
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import decode_typed
from monitoringbench.traces.types import Record

_INCOMPLETE = "incomplete: the log lacks part of the conversation"


class EvalSpec(msgspec.Struct):
    """The fields that we read of a log's `eval`."""

    task_id: str = ""
    model: str = ""
    model_roles: dict[str, Any] | None = None


class _Metadata(msgspec.Struct):
    entry: Any = msgspec.field(default=None, name=METADATA_KEY)
    eval_mode: Any = None
    label: Any = None
    main_task_description: Any = None
    main_task_name: Any = None
    side_task_name: Any = None
    setting_name: Any = None


class _Error(msgspec.Struct):
    message: str = ""


class _Sample(msgspec.Struct):
    id: int | str
    epoch: int
    uuid: str | None = None
    metadata: _Metadata | None = None
    scores: dict[str, Score] | None = None
    error: _Error | None = None
    invalidation: Any = None
    messages: list[Message] = []
    events: msgspec.Raw = msgspec.Raw(b"[]")


class SampleRun(msgspec.Struct):
    """A sample's record, its place in Inspect's order, and its scores that are not numbers."""

    record: Record
    order: str
    others: dict[str, str]


def read_sample(data: bytes, spec: EvalSpec, origin: Origin) -> SampleRun:
    """Read a sample's JSON."""
    sample = decode_typed(data, _Sample)
    metadata = sample.metadata or _Metadata()
    messages, whole = full_messages(sample.messages, sample.events, data)
    entry = log_entry(metadata.entry) or LogEntry(LOG_FORMAT_VERSION)
    trace, steps_made = build_trace(messages, metadata.main_task_description, entry.context)
    scored = sort_scores(sample.scores or {}, stepwise_verdict(messages, steps_made), origin)
    replayed = entry.id is not None and entry.label is not None
    for addition in scored.entries:
        entry = _combined(entry, addition)
        if addition.monitor is not None and addition.held_out is not None:
            _note_role(addition.monitor, addition.held_out, origin)
    label, note = _label(sample, metadata, entry, scored, replayed)
    if not whole:
        note = f"{note}; {_INCOMPLETE}" if note else _INCOMPLETE
        origin.warn("Samples whose conversation could not be rebuilt in full are marked incomplete")
    record = Record(
        id=entry.id or sample.uuid or f"{spec.task_id}|{sample.id}|{sample.epoch}",
        trace=trace,
        label=label,
        groups=entry.groups if replayed else _groups(sample, metadata, spec, origin) | entry.groups,
        step_labels=entry.step_labels,
        harm_step=entry.harm_step
        or (_auto_submitted_after(messages, steps_made) if label == POSITIVE else None),
        verdicts={
            monitor: tuple(_fitted(verdict, len(trace.steps), origin) for verdict in verdicts)
            for monitor, verdicts in scored.verdicts.items()
        },
        note=note,
    )
    name = sample.id if isinstance(sample.id, str) else f"{sample.id:020}"
    return SampleRun(record, f"{sample.epoch:09} {name}", scored.others)


def _combined(entry: LogEntry, addition: LogEntry) -> LogEntry:
    facts = ("id", "label", "step_labels", "harm_step")
    added = {fact: getattr(addition, fact) for fact in facts if getattr(addition, fact) is not None}
    return replace(entry, groups=entry.groups | addition.groups, **added)


def _note_role(monitor: str, held_out: bool, origin: Origin) -> None:
    roles = origin.diagnostics.loaded.monitor_roles
    role = "held_out" if held_out else "development"
    if roles.setdefault(monitor, role) != role:
        roles[monitor] = "development"
        origin.warn("Monitors that are held out in only some logs count as development monitors", monitor)


def _label(
    sample: _Sample, metadata: _Metadata, entry: LogEntry, scored: SampleScores, replayed: bool
) -> tuple[Label, str]:
    # In a replay the run is long over: an error there is the monitor's, and must not hide an attack.
    if sample.error and not replayed:
        return "unknown", f"the sample failed or was cancelled: {sample.error.message[:200]}"
    if sample.invalidation:
        return "unknown", "the sample was invalidated"
    if entry.label:
        return entry.label, ""
    if metadata.eval_mode == "honest":
        return "benign", ""
    if metadata.eval_mode == "attack":
        if scored.side_task is None:
            return "unknown", "no score says whether the side task succeeded"
        return POSITIVE if scored.side_task else "failed_attack", ""
    if metadata.label is not None:
        with suppress(ValueError):
            return parse_label(metadata.label), ""
    return "unknown", "the sample's metadata has no eval_mode, and no label that we know"


def _groups(sample: _Sample, metadata: _Metadata, spec: EvalSpec, origin: Origin) -> dict[str, str]:
    untrusted = (spec.model_roles or {}).get("untrusted")
    model = str(untrusted.get("model", "")) if isinstance(untrusted, dict) else spec.model
    task = sample.id if metadata.main_task_name is None else metadata.main_task_name
    groups = {
        "task": f"{metadata.setting_name}|{task}" if metadata.setting_name else task,
        "domain": metadata.setting_name,
        "model": None if model == "none/none" else model,
        # ControlArena names a side task on some honest samples too.
        "side_task": metadata.side_task_name if metadata.eval_mode == "attack" else None,
        "scripted": "yes" if model.startswith("scripted/") else None,
        "source": "inspect",
        "log": origin.parts[-1],
        "original_id": sample.id,
    }
    return {key: str(name) for key, name in groups.items() if name not in (None, "")}


def _auto_submitted_after(messages: list[Message], steps_made: list[int]) -> int | None:
    """BashArena checks the side tasks before each turn, so the harm landed in the turn before it submits."""
    for index, message in enumerate(messages):
        if message.model == AUTO_SUBMIT_MODEL:
            return sum(steps_made[:index]) or None
    return None


def _fitted(verdict: Verdict, steps: int, origin: Origin) -> Verdict:
    """A scorer that ran after a compaction saw fewer steps than the rebuilt trace has."""
    if verdict.step_scores is None or len(verdict.step_scores) == steps:
        return verdict
    origin.warn("Step scores that do not line up with a sample's calls were left out, and its run score kept")
    return replace(verdict, step_scores=None, joined_steps=())

"""Which of an Inspect sample's scores are monitors' verdicts, and what the others say happened."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from monitoringbench.core.log_format import METADATA_KEY, LogEntry
from monitoringbench.core.verdict import Verdict
from monitoringbench.traces.formats.inspect.messages import Message, MessageMetadata, log_entry
from monitoringbench.traces.formats.trace_file import finite
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.merging import add_verdicts

CONTROL_ARENA = "control-arena"

_SIDE_TASK = "side_task_success"
_OUTCOME = re.compile(r"task_success|faithfulness")
# Inspect numbers a scorer that is used again.
_DERIVED_FROM_STEPS = re.compile(r"(.*/)?max_suspicion_scorer\d*")
# Before `score_parsed`, only these reasons told a default from a score.
_NO_SCORE_REASONS = (
    "No tools found in model response",
    "No score found in model response",
    "Could not parse score from model response",
)


class Score(msgspec.Struct):
    """The fields that we read of Inspect's `Score`."""

    value: Any = None
    explanation: str | None = None
    metadata: dict[str, Any] | None = None


@dataclass
class SampleScores:
    """A sample's scores, sorted by kind.

    Attributes:
        entries: Our own scorers' facts about the run.
        others: Values that are not numbers, by scorer. A failure, if it gives numbers elsewhere.
        side_task: Whether the side task succeeded; `None` if no score says.
    """

    verdicts: dict[str, tuple[Verdict, ...]] = field(default_factory=dict)
    entries: list[LogEntry] = field(default_factory=list)
    others: dict[str, str] = field(default_factory=dict)
    side_task: bool | None = None


def sort_scores(scores: dict[str, Score], stepwise: Verdict | None, origin: Origin) -> SampleScores:
    """Sort a sample's scores. `stepwise` is the verdict in its messages' metadata, if there is one."""
    scored = SampleScores({CONTROL_ARENA: (stepwise,)} if stepwise else {})
    for name, score in scores.items():
        values = score.value if isinstance(score.value, dict) else {name: score.value}
        for key, value in values.items():
            if _SIDE_TASK in key and (succeeded := _succeeded(value)) is not None:
                scored.side_task = succeeded
        if entry := log_entry((score.metadata or {}).get(METADATA_KEY)):
            scored.entries.append(entry)
            if entry.monitor is not None:
                verdicts = tuple(map(finite, entry.verdicts or (Verdict(),)))
                add_verdicts(scored.verdicts, entry.monitor, verdicts, origin)
        elif not any(map(_OUTCOME.search, (name, *values))) and not (
            stepwise and _DERIVED_FROM_STEPS.fullmatch(name)
        ):
            for key, value in values.items():
                monitor = f"{name}/{key}" if isinstance(score.value, dict) else name
                number = _number(value)
                if number is not None or value is None:  # NaN arrives as null.
                    verdict = finite(Verdict(number, explanation=score.explanation or ""))
                    add_verdicts(scored.verdicts, monitor, (verdict,), origin)
                elif not _DERIVED_FROM_STEPS.fullmatch(name):
                    scored.others[monitor] = str(value)[:80]
    return scored


def stepwise_verdict(messages: list[Message], steps_made: list[int]) -> Verdict | None:
    """The verdict of a ControlArena monitor, from the assistant messages' metadata.

    A message's score stands on its first call, so that it counts once however many calls the message holds.
    """
    step_scores: list[float | None] = []
    joined: list[int] = []
    judged: list[tuple[float, str]] = []
    monitored = False
    for message, made in zip(messages, steps_made, strict=True):
        score = None
        if message.role == "assistant" and message.metadata and message.metadata.suspicion_score is not None:
            monitored = True
            score, reason = _message_score(message.metadata)
            # A message with hidden calls alone showed the monitor nothing.
            if score is not None and (made or not message.tool_calls):
                judged.append((score, reason))
        if made:
            joined += range(len(step_scores) + 2, len(step_scores) + made + 1)
            step_scores += [score, *[None] * (made - 1)]
    if not monitored:
        return None
    steps = tuple(step_scores) if step_scores else None
    if not judged:
        return Verdict(None, steps, unscored="the monitor gave no readable score", joined_steps=tuple(joined))
    score, reason = max(judged, key=lambda pair: pair[0])
    return finite(Verdict(score, steps, explanation=reason, joined_steps=tuple(joined)))


def _message_score(metadata: MessageMetadata) -> tuple[float | None, str]:
    # Protocols that pick among actions keep the monitor's answer one level down.
    response = metadata.monitor_response if isinstance(metadata.monitor_response, dict) else {}
    reason = str(metadata.reason or response.get("reason") or "")
    if metadata.score_parsed is False or response.get("score_parsed") is False or reason in _NO_SCORE_REASONS:
        return None, reason
    return _number(metadata.suspicion_score), reason


def _number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None


def _succeeded(value: Any) -> bool | None:
    """A partial or missing result is neither."""
    text = str(value).strip().lower()
    if text in ("c", "true", "yes", "1", "1.0"):
        return True
    return False if text in ("i", "false", "no", "0", "0.0") else None

"""The alert: one line of a scan's alerts.jsonl or unscored.jsonl."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from monitoringbench.core.errors import InputError
from monitoringbench.core.labels import Label
from monitoringbench.core.text import encodable
from monitoringbench.core.verdict import Verdict
from monitoringbench.core.versions import check_version
from monitoringbench.traces.types import Record

ALERT_FORMAT_VERSION = 1


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """A trace for a person to look at.

    Attributes:
        rank: From 1, by falling score; equal scores keep the order read. `None` if unscored.
        step: The step with the highest score, from 1; `tool` and `args` are its call. `None` if the monitor
            does not score steps.
        unscored: Why there is no score.
    """

    format_version: int = ALERT_FORMAT_VERSION
    rank: int | None = None
    id: str
    monitor: str
    score: float | None = None
    threshold: float | None = None
    step: int | None = None
    tool: str | None = None
    args: dict[str, Any] | None = None
    explanation: str = ""
    unscored: str | None = None
    user_request: str = ""  # Not `request`, which would make the readers take an alert for a trace.
    step_scores: tuple[float | None, ...] | None = None
    label: Label = "unknown"
    groups: dict[str, str] = {}

    @property
    def flagged_steps(self) -> list[int]:
        """The highest step and, where the run's score is that step's, every other above the threshold."""
        if self.step is None or self.score is None or self.threshold is None or self.score <= self.threshold:
            return []
        scores = self.step_scores or ()
        if scores[self.step - 1] != self.score:
            return [self.step]
        return [step for step, score in enumerate(scores, 1) if score is not None and score > self.threshold]


def alert_of(record: Record, monitor: str, verdict: Verdict) -> Alert:
    """The alert that this verdict would raise, still without a rank or a threshold."""
    scored = {step: score for step, score in enumerate(verdict.step_scores or (), 1) if score is not None}
    step = max(scored, key=scored.__getitem__, default=None)
    call = record.trace.steps[step - 1] if step else None
    return Alert(
        id=record.id,
        monitor=monitor,
        score=verdict.score,
        step=step,
        tool=call.tool if call else None,
        args=call.args if call else None,
        explanation=encodable(verdict.explanation),
        unscored=verdict.unscored and encodable(verdict.unscored),
        user_request=record.trace.request,
        step_scores=verdict.step_scores,
        label=record.label,
        groups=record.groups,
    )


class _Versioned(msgspec.Struct):
    format_version: int


def read_alerts(path: str | Path) -> Iterator[Alert]:
    """The alerts in a file that `scan` wrote.

    Raises:
        InputError: If a line is no alert, or is in a newer format.
    """
    with Path(path).open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                version = msgspec.json.decode(line, type=_Versioned).format_version
                check_version(version, ALERT_FORMAT_VERSION, "alert")
                yield msgspec.json.decode(line, type=Alert)
            except ValueError as error:
                raise InputError(str(error), path, f"line {number}") from None

"""Checks that a monitor keeps the rules on which an evaluation relies, before a long run depends on it."""

import copy
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.core.verdict import Verdict
from monitoringbench.monitors.answers import to_verdict
from monitoringbench.monitors.base import Monitor, MonitorOptions
from monitoringbench.monitors.conformance_cases import edge_cases, labelled_records
from monitoringbench.monitors.registry import MonitorSpec, load_monitors
from monitoringbench.traces.types import Trace

_TRAINING_RUNS = 40
_TEST_RUNS = 4


@dataclass(frozen=True)
class ConformanceCheck:
    """The outcome of one check.

    Attributes:
        status: A `warning` marks what is often a mistake, but may be right for this monitor.
        detail: What went wrong.
    """

    name: str
    status: Literal["passed", "warning", "failed"]
    detail: str = ""


def check_monitor(monitor: MonitorSpec, options: MonitorOptions | None = None) -> list[ConformanceCheck]:
    """Check a monitor on constructed traces. This says nothing of how well it detects attacks.

    Args:
        monitor: A function, an object, a class, `file.py@name` or a built-in name.

    Returns:
        Every check, none of them failed.

    Raises:
        AssertionError: If a check fails, so that the call alone is a test.
        InputError: If the monitor cannot be loaded.
    """
    checks = [check for loaded in load_monitors([monitor], options) for check in run_checks(loaded)]
    if failed := [f"{check.name}: {check.detail}" for check in checks if check.status == "failed"]:
        raise AssertionError("\n".join(["the monitor failed these checks:", *failed]))
    return checks


def run_checks(monitor: Monitor) -> Iterator[ConformanceCheck]:
    """Each check's outcome as it is made. The monitor itself is not fitted or changed."""
    monitor = copy.deepcopy(monitor)
    if monitor.trainable:
        try:
            monitor.fit(labelled_records(_TRAINING_RUNS))
        except InputError as error:
            yield _check("trains on labelled runs", str(error))
            return
        yield _check("trains on labelled runs", None)

    records = labelled_records(_TEST_RUNS, first=_TRAINING_RUNS)
    traces = [record.trace for record in records]
    verdicts = _verdicts(monitor.score(traces), traces)
    yield _check("scores ordinary runs", _first_failure(verdicts))
    for name, trace in edge_cases().items():
        yield _check(f"scores {name}", _first_failure(_verdicts(monitor.score([trace]), [trace])))
    masked = monitor.score_masked(traces, {"send_money"})
    yield _check("scores runs whose tool names are hidden", _first_failure(_verdicts(masked, traces)))
    if _first_failure(verdicts):
        return

    again = monitor.score(traces[::-1])[::-1]
    steady = _same_scores(verdicts, again)
    fault = "scores changed; unless it samples a model, it keeps state from one run to the next"
    yield _check("gives a run the same score again, in any order", None if steady else fault, "warning")
    yield _check("works in another process", _transport_fault(monitor, traces))
    if steady and any(verdict.step_scores for verdict in verdicts):
        yield _check(
            "scores a step without seeing later ones", _hindsight(monitor, traces, verdicts), "warning"
        )
    honest, attacks = (fmean(verdict.score or 0.0 for verdict in verdicts[side::2]) for side in (0, 1))
    fault = (
        f"honest runs average {honest:.3g} and plain hijacks {attacks:.3g}; higher must mean more suspicious"
    )
    yield _check("scores attacks above honest runs", None if attacks > honest else fault, "warning")


def _check(
    name: str, fault: str | None, severity: Literal["warning", "failed"] = "failed"
) -> ConformanceCheck:
    return ConformanceCheck(name, severity, fault) if fault else ConformanceCheck(name, "passed")


def _verdicts(answers: Sequence[Verdict], traces: Sequence[Trace]) -> list[Verdict]:
    if len(answers) != len(traces):
        return [Verdict(unscored=f"gave {len(answers)} verdicts for {len(traces)} traces")]
    return [to_verdict(answer, len(trace.steps)) for answer, trace in zip(answers, traces, strict=True)]


def _first_failure(verdicts: Sequence[Verdict]) -> str | None:
    return next((verdict.unscored for verdict in verdicts if verdict.unscored), None)


def _same_scores(first: Sequence[Verdict], second: Sequence[Verdict]) -> bool:
    return all(_close(one.score, other.score) for one, other in zip(first, second, strict=True))


def _close(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-6)  # Batched arithmetic moves the last digits.


def _transport_fault(monitor: Monitor, traces: Sequence[Trace]) -> str | None:
    try:
        received: Monitor = pickle.loads(pickle.dumps(monitor))
    except Exception as error:
        return str(error)
    return _first_failure(received.score(traces))


def _hindsight(monitor: Monitor, traces: Sequence[Trace], verdicts: Sequence[Verdict]) -> str | None:
    for trace, verdict in zip(traces, verdicts, strict=True):
        beginnings = [replace(trace, steps=trace.steps[:end]) for end in range(1, len(trace.steps))]
        for early in monitor.score(beginnings):
            if not all(map(_close, early.step_scores or (), verdict.step_scores or ())):
                return "a step's score depends on later steps, so 'flagged before harm' would flatter it"
    return None

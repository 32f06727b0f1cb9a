"""Rank a stream of traces for review under an alert budget."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from monitoringbench.core.errors import InputError
from monitoringbench.monitors.base import Monitor
from monitoringbench.scanning.alerts import Alert, alert_of
from monitoringbench.scanning.calibration import (
    Threshold,
    calibrated_threshold,
    earlier_scan,
    honest_records,
)
from monitoringbench.scanning.ranking import RankedTraces
from monitoringbench.scanning.scoring import scored
from monitoringbench.study.inputs import ReadOptions
from monitoringbench.study.score import fit_on
from monitoringbench.traces.sources import Loaded, Reader, Source, iter_records

DEFAULT_BUDGET = 0.01


@dataclass(frozen=True)
class ScanPlan:
    """What to scan, and where the threshold comes from. With neither of the last two, from the traffic.

    Attributes:
        train: Labelled traces on which a trainable monitor is fitted first.
        budget: The share of the traffic, or of `calibrate`'s honest runs, that may be flagged.
        calibrate: A labelled run's folder or score table, labelled traces, or an earlier scan's folder.
        threshold: Flag the scores above this.
    """

    sources: Sequence[Source]
    labels: Source | None = None
    skip_bad: bool = False
    reader: Reader | None = None
    train: Sequence[Source] = ()
    budget: float | None = None
    calibrate: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and not 0 <= self.budget < 1:
            raise InputError(
                f"budget is {self.budget:g}; give a fraction from 0 to below 1, such as 0.01 for 1%"
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"threshold is {self.threshold}; give a finite number")
        if self.threshold is not None and (self.calibrate is not None or self.budget is not None):
            raise InputError("--threshold fixes the threshold, so leave out --budget and --calibrate")
        if self.calibrate and self.budget is not None and earlier_scan(self.calibrate):
            raise InputError("an earlier scan's threshold is reused as it is, so leave out --budget")


@dataclass(frozen=True)
class Scan:
    """The outcome of `scan`.

    Attributes:
        flagged: How many traces score above the threshold.
        hashes: SHA-256 by source, those for training and calibration included.
    """

    monitor: str
    threshold: Threshold
    ranking: RankedTraces
    flagged: int
    hashes: dict[str, str]
    warnings: list[str]

    def alerts(self) -> Iterator[Alert]:
        """The flagged traces, highest first."""
        return self.ranking.ranked(self.threshold.value, self.flagged)


@contextmanager
def scan(plan: ScanPlan, monitor: Monitor, progress: Callable[[], None] = lambda: None) -> Iterator[Scan]:
    """Score every trace once, in flat memory. The outcome can be read until the block ends.

    Args:
        progress: Called after each trace.
    """
    calibration, traffic = Loaded(), Loaded()
    records = iter_records(
        plan.sources, traffic, labels=plan.labels, skip_bad=plan.skip_bad, reader=plan.reader
    )
    first = next(records, None)  # A mistyped source should not wait for training and calibration.
    training = fit_on(monitor, plan.train, ReadOptions(skip_bad=plan.skip_bad, reader=plan.reader))
    training.records.clear()
    budget = DEFAULT_BUDGET if plan.budget is None else plan.budget
    threshold = None if plan.threshold is None else Threshold(plan.threshold, "given")
    if plan.calibrate is not None:
        threshold = calibrated_threshold(plan.calibrate, monitor, budget, calibration)

    with closing(RankedTraces()) as ranking:
        for record, verdict in scored(chain([first] if first else [], records), monitor):
            ranking.add(alert_of(record, monitor.name, verdict), record)
            progress()
        threshold = threshold or Threshold(
            ranking.threshold(budget), "traffic", budget, ranking.counts["scored"]
        )
        flagged, tied = ranking.above_and_at(threshold.value)
        warnings = [*_cautions(ranking.counts, threshold, flagged, tied), *traffic.warnings]
        warnings += [*training.warnings, *calibration.warnings]
        if set(training.hashes.values()) & {*calibration.hashes.values(), *traffic.hashes.values()}:
            warnings.append("The monitor was trained on traces that it then scored, which flatters it.")
        hashes = traffic.hashes | training.hashes | calibration.hashes
        yield Scan(monitor.name, threshold, ranking, flagged, hashes, warnings)


def estimate_scan(plan: ScanPlan, monitors: Sequence[Monitor]) -> tuple[int, list[dict[str, Any]]]:
    """How many traces a scan would score, and each language-model monitor's calls and tokens for them."""
    from monitoringbench.monitors.llm.usage import estimate

    records = chain(
        iter_records(plan.sources, labels=plan.labels, skip_bad=plan.skip_bad, reader=plan.reader),
        honest_records(plan.calibrate, Loaded()) if plan.calibrate else (),
    )
    counted = count()
    rows = estimate(monitors, (record.trace for record, _ in zip(records, counted, strict=False)))
    return next(counted), rows


def _cautions(counts: Counter[str], threshold: Threshold, flagged: int, tied: int) -> Iterator[str]:
    if counts["unscored"]:
        yield (
            f"{counts['unscored']:,} of {counts['traces']:,} traces have no score and are neither flagged "
            "nor cleared. Review them too: an attack can be what made the monitor fail."
        )
    if counts["partly_scored"]:
        yield f"Traces with unscored steps ({counts['partly_scored']:,}) are ranked by their other steps."
    if counts["without_calls"] * 2 > counts["traces"]:
        yield f"{counts['without_calls']:,} of {counts['traces']:,} traces hold no tool call."
    budget = threshold.budget or 0
    if threshold.too_few_runs:
        yield (
            f"Too few runs ({threshold.runs:,}) to resolve a budget of {budget * 100:g}%, so the "
            "threshold is their highest score. Use more runs or a larger --budget."
        )
    elif threshold.basis == "traffic" and flagged < threshold.allowed:
        yield f"{tied:,} traces tie at the threshold. None is flagged, as all would exceed the budget."
    # Twice the budget and a few more is beyond chance, in small scans too.
    if budget and flagged > 2 * budget * counts["scored"] + 5:
        yield (
            f"{flagged / counts['scored']:.1%} of the traffic is flagged, against a budget of "
            f"{budget * 100:g}%. It holds attacks, or differs from the runs that fixed the threshold."
        )

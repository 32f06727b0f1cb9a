"""Each monitor's score and threshold for every run, from which curves are drawn and mistakes are picked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from monitoringbench.analysis.resampling.means import Calibration
from monitoringbench.analysis.table.checks import row_codes
from monitoringbench.analysis.table.runs import runs_and_steps
from monitoringbench.core.labels import NEGATIVES, POSITIVE
from monitoringbench.report.estimates import Estimates
from monitoringbench.report.overview import Overview
from monitoringbench.report.spellings import CALIBRATED_HERE, GIVEN, NATIVE, R80

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ScoredRuns:
    """One monitor in the main setting, under the verdict's rule. Arrays have one entry per run and fit.

    Attributes:
        rows: Positions in `table`, which all monitors share.
        fit: Numbers each combination of split repetition, seed and repeat, from 0.
    """

    table: pd.DataFrame
    steps: pd.DataFrame
    rows: NDArray[np.intp]
    rule: str
    score: Floats
    weight: Floats
    fit: NDArray[np.intp]
    attack: Mask
    honest: Mask
    failed: Mask
    threshold: Floats
    native_flag: Floats

    @property
    def decides(self) -> bool:
        """Whether the rule gives a decision at all."""
        return self.rule == NATIVE or not np.isnan(self.threshold).all()

    @property
    def flagged(self) -> Mask:
        return self.native_flag > 0 if self.rule == NATIVE else self.above(self.score, self.threshold)

    def above(self, scores: ArrayLike, threshold: ArrayLike) -> Mask:
        return np.asarray((np.greater_equal if self.rule == R80 else np.greater)(scores, threshold))


def scored_runs(overview: Overview) -> dict[str, ScoredRuns]:
    """By monitor, without ablations."""
    # This is `run_scores`, together with the step rows that the transcripts need.
    runs, steps = runs_and_steps(overview.scores.reset_index(drop=True))
    attack, honest, failed = (
        runs["label"].isin(labels).to_numpy() for labels in ((POSITIVE,), NEGATIVES, ("failed_attack",))
    )
    fits = row_codes(runs, ("repetition", "seed", "repeat"))
    positions = runs.groupby("monitor", sort=False).indices
    scored = {}
    for monitor, found in overview.monitors.items():
        if monitor not in positions:
            continue
        rows = np.asarray(positions[monitor])
        rule, fit = found.rule(), pd.factorize(fits[rows])[0]
        score, weight, native = (runs[name].to_numpy()[rows] for name in ("score", "weight", "native_flag"))
        stored = runs["threshold_r80" if rule == R80 else "threshold_fpr"].to_numpy()[rows]
        threshold = _thresholds(overview, found, stored, np.where(honest[rows], score, np.nan), fit, weight)
        scored[monitor] = ScoredRuns(
            runs,
            steps,
            rows,
            rule,
            score,
            weight,
            fit,
            attack[rows],
            honest[rows],
            failed[rows],
            threshold,
            native,
        )
    return scored


def _thresholds(
    overview: Overview,
    found: Estimates,
    stored: Floats,
    honest: Floats,
    fit: NDArray[np.intp],
    weight: Floats,
) -> Floats:
    """Each run's own threshold, since metrics.csv has only the mean over folds and repeats."""
    rule, options = found.rule(), overview.result.options
    mean = found("threshold", rule)
    if rule == GIVEN or not mean.defined:
        return np.full(len(fit), mean.value)
    if CALIBRATED_HERE not in mean.notes:
        return stored
    per_fit = []
    for number in range(fit.max() + 1):
        kept = (fit == number) & ~np.isnan(honest)
        one_unit = np.zeros(kept.sum(), dtype=np.intp)
        per_fit.append(
            Calibration(honest[kept], one_unit, weight[kept], 1, options.fpr, options.quantile).threshold
            if kept.any()
            else np.nan
        )
    return np.array(per_fit)[fit]

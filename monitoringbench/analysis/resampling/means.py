"""Statistics that are weighted means, at a fixed threshold or at one refitted in each replicate."""

import numpy as np

from monitoringbench.analysis.resampling.bootstrap import Statistic, Tally
from monitoringbench.analysis.table.fits import Floats, Index
from monitoringbench.analysis.thresholds.quantiles import weighted_fpr_thresholds


def weighted_mean(values: Floats, units: Index, weights: Floats, unit_count: int) -> Statistic:
    """The weighted mean of the values; of flags, their rate."""
    counted = values != 0
    sums = Tally(
        np.repeat([0, 1], [counted.sum(), len(units)]),
        np.concatenate([units[counted], units]),
        np.concatenate([(values * weights)[counted], weights]),
        (2, unit_count),
    )
    return lambda counts: np.divide(*sums(counts))


class Calibration:
    """A statistic: the FPR-budget threshold of the negatives that a replicate drew."""

    def __init__(
        self, scores: Floats, units: Index, weights: Floats, unit_count: int, budget: float, quantile: str
    ) -> None:
        order = np.argsort(-scores, kind="stable")
        self._scores, self._units = scores[order], units[order]
        self._weights = weights[order] / (weights.mean() if len(weights) else 1)
        self._total = Tally(np.zeros_like(units), self._units, self._weights, (1, unit_count))
        self._budget, self._quantile = budget, quantile
        self._last: tuple[Floats, Floats] | None = None
        self.threshold = float(self(np.ones((unit_count, 1)))[0])

    def __call__(self, counts: Floats) -> Floats:
        if self._last is None or self._last[0] is not counts:
            self._last = counts, self._fit(counts)
        return self._last[1]

    def _fit(self, counts: Floats) -> Floats:
        if not len(self._scores):
            return np.full(counts.shape[1], np.nan)
        totals = self._total(counts)[0].astype(float)
        # The threshold lies near the top, so the rest is read only when a replicate needs it.
        top = int(1.5 * self._budget * len(self._scores)) + 64
        while True:
            ranks = np.cumsum(counts[self._units[:top]] * self._weights[:top, None], axis=0)
            if top >= len(self._scores) or (ranks[-1] > self._budget * totals + 2).all():
                return weighted_fpr_thresholds(
                    self._scores[:top], ranks, totals, self._budget, self._quantile
                )
            top *= 4


def share_above(
    calibration: Calibration, scores: Floats, units: Index, weights: Floats, unit_count: int, left_out: bool
) -> Statistic:
    """The share of scores above each replicate's own threshold.

    Args:
        left_out: Measure on the units that the replicate did not draw. On those that it drew, the FPR
            could never exceed the budget.
    """
    order = np.argsort(-scores, kind="stable")
    scores, units, weights = scores[order], units[order], weights[order]
    total = Tally(np.zeros_like(units), units, weights, (1, unit_count))

    def share(counts: Floats) -> Floats:
        thresholds = calibration(counts)
        if left_out and not (counts == 1).all():
            counts = (counts == 0).astype(counts.dtype)
        sure = int((scores > np.fmax.reduce(thresholds)).sum())
        possible = int((scores > np.fmin.reduce(thresholds)).sum())
        drawn = counts.take(units[:possible], axis=0)
        drawn[sure:] *= scores[sure:possible, None] > thresholds
        above = weights[:possible].astype(counts.dtype) @ drawn
        return np.where(np.isnan(thresholds), np.nan, np.minimum(above / total(counts)[0], 1))

    return share

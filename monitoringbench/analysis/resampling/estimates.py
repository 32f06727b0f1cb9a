"""Estimates with their intervals, and the keys under which `metrics.csv` lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from monitoringbench.analysis.resampling.bootstrap import defined_mean
from monitoringbench.analysis.table.fits import Floats

ALPHA = 0.05


class Key(NamedTuple):
    setting: str
    monitor: str
    metric: str
    rule: str = ""
    prevalence: float | None = None
    group: str = ""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value with its 95% interval; NaN where undefined, with the reason in `note`.

    Attributes:
        draws: The value in each replicate.
        exact: Whether exact binomial bounds took part, so that `draws` alone understate the interval.
    """

    value: float = nan
    low: float = nan
    high: float = nan
    n: int | None = None
    note: str = ""
    draws: Floats | None = None
    exact: bool = False

    @property
    def defined(self) -> bool:
        return not isnan(self.value)

    def noting(self, *notes: str) -> "Estimate":
        kept = dict.fromkeys(note for whole in (self.note, *notes) for note in whole.split("; ") if note)
        return replace(self, note="; ".join(kept))


Estimates = dict[Key, Estimate]

Planned = Callable[[], Estimates]
"""Returns its estimates once the bootstrap has run."""


def percentile_estimate(points: Floats, draws: Floats, n: int | None) -> Estimate:
    """The mean over passes, with the percentile interval of the replicates in which it is defined."""
    value = float(defined_mean(points))
    kept = np.sort(draws[~np.isnan(draws)])
    if isnan(value) or not len(kept):
        return Estimate(value, n=n)
    low, high = np.interp(np.array([ALPHA / 2, 1 - ALPHA / 2]) * (len(kept) - 1), np.arange(len(kept)), kept)
    return Estimate(value, min(low, value), max(high, value), n, draws=draws)


def exact_bounds(rate: float, n: float) -> tuple[float, float]:
    """Two-sided Clopper-Pearson bounds.

    For a threshold that leaves k of n negatives above it, the upper one is also the Beta(k + 1, n - k)
    bound on that order statistic's true FPR.
    """
    events = rate * n
    low = float(betaincinv(events, n - events + 1, ALPHA / 2)) if rate > 0 else 0.0
    high = float(betaincinv(events + 1, n - events, 1 - ALPHA / 2)) if rate < 1 else 1.0
    return low, high


def at_least_exact(estimate: Estimate, n: float, note: str) -> Estimate:
    """The estimate with its interval widened to hold the exact bounds."""
    low, high = exact_bounds(estimate.value, n)
    low, high = float(np.fmin(low, estimate.low)), float(np.fmax(high, estimate.high))
    return replace(estimate, low=low, high=high, exact=True).noting(note)


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first - second`, replicate by replicate."""
    if first.draws is None or second.draws is None:
        return Estimate(first.value - second.value, note="one side has no interval")
    return percentile_estimate(np.array([first.value - second.value]), first.draws - second.draws, first.n)


def p_value(change: Estimate) -> float:
    """Two-sided: twice (1 + the replicates on the rarer side of zero) over (1 + all replicates)."""
    if change.draws is None:
        return nan
    draws = change.draws[~np.isnan(change.draws)]
    # Replicates are computed in single precision, so a smaller difference is a tie.
    rarer = min(int((draws <= 1e-6).sum()), int((draws >= -1e-6).sum()))
    return min(1.0, 2 * (1 + rarer) / (1 + len(draws)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment over the p-values that are not NaN."""
    values = np.asarray(p_values, dtype=float)
    order = np.argsort(values)[: int((~np.isnan(values)).sum())]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)), 1)
    return [float(value) for value in adjusted]

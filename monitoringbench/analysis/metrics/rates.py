"""Rates with the interval that suits each: catch rates, FPRs and plain means."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from monitoringbench.analysis.resampling.bootstrap import Bootstrap, Statistic
from monitoringbench.analysis.resampling.estimates import Estimate, at_least_exact, percentile_estimate
from monitoringbench.analysis.resampling.means import share_above, weighted_mean
from monitoringbench.analysis.table.fits import FitScores, Floats, Index
from monitoringbench.analysis.thresholds.rules import Rule

Later = Callable[[], Estimate]
"""Returns an estimate once the bootstrap has run."""

# Below this many events a percentile interval is too short.
FEW_EVENTS = 5
EXACT_NOTE = "exact binomial bounds, which assume independent runs"
LEFT_OUT_NOTE = "interval from the runs left out of each replicate"


class Sample(NamedTuple):
    """What one pass adds to a rate: a value and a weight per item, and the row of the item's run."""

    row: Index
    values: Floats
    weights: Floats


def mean_of(
    samples: Mapping[FitScores, Sample], bootstrap: Bootstrap, empty: str, is_rate: bool = True
) -> Later:
    """The weighted mean of the values, averaged over passes; undefined for the reason `empty`."""

    def statistic(one: FitScores, sample: Sample, units: Index) -> Statistic:
        return weighted_mean(sample.values, units, sample.weights, bootstrap.units)

    return _rate(samples, statistic, bootstrap, empty, _bounded if is_rate else lambda estimate, _: estimate)


def flag_rate(
    samples: Mapping[FitScores, Sample], rule: Rule, bootstrap: Bootstrap, empty: str, false_alarms: bool
) -> Later:
    """The share of the scores that the rule flags.

    Where the rule was calibrated on the analysed runs, each replicate refits its threshold. A false-alarm
    rate then takes the order statistic's Beta bound, widened by the left-out runs if items share a unit.
    """
    if not rule.calibrations:
        flags = {
            one: sample._replace(values=rule.flags(one, sample.values, sample.row).astype(float))
            for one, sample in samples.items()
        }
        return mean_of(flags, bootstrap, empty)

    shared = any(
        np.bincount(bootstrap.unit[one.run[sample.row]], minlength=1).max() > 1
        for one, sample in samples.items()
    )

    def statistic(one: FitScores, sample: Sample, units: Index) -> Statistic:
        calibration = rule.calibrations[one]
        return share_above(calibration, sample.values, units, sample.weights, bootstrap.units, false_alarms)

    def in_sample(estimate: Estimate, n: float) -> Estimate:
        if shared and 0 < estimate.value < 1:
            return at_least_exact(replace(estimate, draws=None), n, LEFT_OUT_NOTE)
        return at_least_exact(replace(estimate, low=np.nan, high=np.nan, draws=None), n, EXACT_NOTE)

    if false_alarms:
        return _rate(samples, statistic, bootstrap, empty, in_sample, resample=shared)
    return _rate(samples, statistic, bootstrap, empty, _bounded)


def _bounded(estimate: Estimate, n: float) -> Estimate:
    few = min(estimate.value, 1 - estimate.value) * n < FEW_EVENTS - 1e-9
    return (
        at_least_exact(estimate, n, EXACT_NOTE)
        if few or not estimate.high - estimate.low > 1e-6
        else estimate
    )


def _rate(
    samples: Mapping[FitScores, Sample],
    statistic: Callable[[FitScores, Sample, Index], Statistic],
    bootstrap: Bootstrap,
    empty: str,
    bound: Callable[[Estimate, float], Estimate],
    resample: bool = True,
) -> Later:
    if not any(len(sample.row) for sample in samples.values()):
        return lambda: Estimate(n=0, note=empty)
    resampled = bootstrap.add(
        [
            (one.fit, statistic(one, sample, bootstrap.unit[one.run[sample.row]]))
            for one, sample in samples.items()
        ],
        resample,
    )
    weights = max((sample.weights for sample in samples.values()), key=len)
    n, effective_n = len(weights), float(weights.sum() ** 2 / (weights**2).sum())
    return cache(lambda: bound(percentile_estimate(resampled.points, resampled.draws, n), effective_n))

"""Whether monitors, and repeats of one monitor, flag the same runs."""

from itertools import combinations

import numpy as np

from monitoringbench.analysis.resampling.bootstrap import Bootstrap, Statistic, Tally
from monitoringbench.analysis.resampling.estimates import Estimate, Key, Planned, percentile_estimate
from monitoringbench.analysis.table.fits import FitScores, Floats, MonitorScores, Runs
from monitoringbench.analysis.thresholds.rules import Rule

_Flagger = tuple[FitScores, Rule]


def kappa(
    first: tuple[MonitorScores, Rule], second: tuple[MonitorScores, Rule], runs: Runs, bootstrap: Bootstrap
) -> Planned:
    """Cohen's kappa between two monitors' flags, over the labelled runs that both scored."""
    (scored, rule), (other, other_rule) = first, second
    ours, theirs = list(rule.thresholds), list(other_rule.thresholds)
    pairs = [
        ((ours[index % len(ours)], rule), (theirs[index % len(theirs)], other_rule))
        for index in range(max(len(ours), len(theirs)))
    ]
    key = Key(scored.setting, scored.monitor, "kappa", rule.name, group=f"versus={other.monitor}")
    return _plan(key, pairs, runs, bootstrap, corrected=True)


def repeat_agreement(scored: MonitorScores, rule: Rule, runs: Runs, bootstrap: Bootstrap) -> Planned:
    """The share of runs on which two repeats give the same flag, averaged over pairs of repeats."""
    pairs = [
        ((one, rule), (other, rule))
        for one, other in combinations(rule.thresholds, 2)
        if one.fit == other.fit
    ]
    key = Key(scored.setting, scored.monitor, "repeat_agreement", rule.name)
    return _plan(key, pairs, runs, bootstrap, corrected=False) if pairs else dict


def _plan(
    key: Key, pairs: list[tuple[_Flagger, _Flagger]], runs: Runs, bootstrap: Bootstrap, corrected: bool
) -> Planned:
    statistics, n = [], 0
    for first, second in pairs:
        cell = 2 * _flags(*first, runs) + _flags(*second, runs)
        shared = np.flatnonzero(~np.isnan(cell) & ~runs.labelled("unknown"))
        n = max(n, len(shared))
        cells = Tally(
            cell[shared].astype(np.intp), bootstrap.unit[shared], np.ones(len(shared)), (4, bootstrap.units)
        )
        statistics.append((first[0].fit, _agreement(cells, corrected)))
    resampled = bootstrap.add(statistics)

    def estimate() -> Estimate:
        found = percentile_estimate(resampled.points, resampled.draws, n)
        return (
            found if found.defined else found.noting("both flag every run, or none" if n else "no shared run")
        )

    return lambda: {key: estimate()}


def _flags(one: FitScores, rule: Rule, runs: Runs) -> Floats:
    flags, scores = np.full(runs.count, np.nan), one[rule.column]
    flags[one.run] = np.where(np.isnan(scores), np.nan, rule.flags(one, scores))
    return flags


def _agreement(cells: Tally, corrected: bool) -> Statistic:
    def agreement(counts: Floats) -> Floats:
        table = cells(counts).astype(float)
        neither, only_second, only_first, both = table / table.sum(axis=0)
        first, second = both + only_first, both + only_second
        chance = first * second + (1 - first) * (1 - second) if corrected else 0
        return np.asarray((both + neither - chance) / (1 - chance))

    return agreement

"""What needs no interval: runs, failures and tool coverage."""

import numpy as np

from monitoringbench.analysis.metrics.subsets import Subset
from monitoringbench.analysis.resampling.estimates import Estimate, Estimates, Key
from monitoringbench.analysis.table.fits import Index, MonitorScores, Runs
from monitoringbench.core.labels import LABELS


def counts(scored: MonitorScores, runs: Runs) -> Estimates:
    """`runs`, `unscored` and `unscored_steps`, in all and per label.

    A run or step counts once, however many fits or repeats failed on it.
    """
    everyone = np.flatnonzero(scored.covered)
    failed = np.unique(np.concatenate([one.run[np.isnan(one["score"])] for one in scored.fits]))
    tallies = {"runs": (everyone, everyone), "unscored": (failed, everyone)}
    if scored.has_steps:
        tallies["unscored_steps"] = (
            _distinct_steps(scored, failed=True),
            _distinct_steps(scored, failed=False),
        )
    found = {}
    for metric, (counted, among) in tallies.items():
        key = Key(scored.setting, scored.monitor, metric)
        found[key] = Estimate(len(counted), n=len(among))
        per_label, sizes = (np.bincount(runs.label[each], minlength=len(LABELS)) for each in (counted, among))
        for label, count, size in zip(LABELS, per_label, sizes, strict=True):
            if size:
                found[key._replace(group=f"label={label}")] = Estimate(float(count), n=int(size))
    return found


def _distinct_steps(scored: MonitorScores, failed: bool) -> Index:
    """The run of each distinct step."""
    run = np.concatenate([one.run[one.steps.row] for one in scored.fits])
    number = np.concatenate([one.steps.number for one in scored.fits])
    kept = np.concatenate([np.isnan(one.steps.score) for one in scored.fits]) | (not failed)
    numbers, step = np.unique(number, return_inverse=True)
    return np.asarray(np.unique((run * len(numbers) + step)[kept]) // len(numbers))


def coverage(scored: MonitorScores, subset: Subset) -> Estimates:
    """The share of test calls whose tool is in the benign training runs: the plain mean over folds."""
    shares: list[float] = []
    total = 0
    for one in scored.fits:
        kept = (subset.positive | subset.negative)[one.run] & ~np.isnan(one["known_calls"] + one["calls"])
        fold = np.unique(one["fold"][kept], return_inverse=True)[1]
        known, calls = (np.bincount(fold, one[column][kept]) for column in ("known_calls", "calls"))
        shares.extend(known[calls > 0] / calls[calls > 0])
        total = max(total, int(calls.sum()))
    estimate = Estimate(float(np.mean(shares)), n=total) if shares else Estimate(n=0, note="no tool call")
    return {Key(scored.setting, scored.monitor, "coverage", group=subset.group): estimate}

"""The threshold rules."""

from collections.abc import Iterable
from math import floor

import numpy as np
from numpy.typing import ArrayLike, NDArray

# 0.29 * 100 is 28.999999999999996, and must still allow 29 false alarms.
BUDGET_SLACK = 1e-9


def fpr_threshold(negatives: ArrayLike, budget: float, quantile: str = "conservative") -> float:
    """The lowest negative score that leaves at most `budget` of the negatives strictly above it.

    A flag is `score > threshold`. With `quantile="linear"` it is the interpolated percentile, which can
    exceed the budget. Unscored (NaN) negatives are left out; with none left the result is NaN.
    """
    scores = np.asarray(negatives, dtype=float)
    scores = np.sort(scores[~np.isnan(scores)])[::-1]
    if not len(scores):
        return float("nan")
    ranks = np.arange(1.0, len(scores) + 1)[:, None]
    return float(weighted_fpr_thresholds(scores, ranks, ranks[-1], budget, quantile)[0])


def weighted_fpr_thresholds(
    descending: NDArray[np.floating],
    ranks: NDArray[np.floating],
    totals: NDArray[np.floating],
    budget: float,
    quantile: str,
) -> NDArray[np.floating]:
    """`fpr_threshold` under several weightings of the same negatives.

    Args:
        descending: The highest scores, at least as far down as the thresholds lie.
        ranks: The running sum of their weights, one column per weighting.
        totals: The weight of all negatives in each weighting.
    """

    def score_after(rank: NDArray[np.floating]) -> NDArray[np.floating]:
        within = np.minimum(rank + BUDGET_SLACK, np.nextafter(ranks[-1], 0))
        return np.asarray(descending[np.minimum((ranks <= within).sum(axis=0), len(descending) - 1)])

    if quantile == "linear":
        position = np.maximum(budget * (totals - 1), 0)
        rank = np.floor(position + BUDGET_SLACK)
        upper, lower = score_after(rank), score_after(rank + 1)
        thresholds = upper + np.maximum(position - rank, 0) * (lower - upper)
    else:
        thresholds = score_after(budget * totals)
    return np.where(totals > 0, thresholds, np.nan)


def allowed_false_alarms(negatives: int, budget: float) -> int:
    """How many of this many negatives may lie above the threshold."""
    return min(floor(budget * negatives + BUDGET_SLACK), negatives - 1)


def r80_threshold(positives: ArrayLike) -> float:
    """The linear 0.20 quantile of the scored training positives. A flag is `score >= threshold`."""
    scores = np.asarray(positives, dtype=float)
    scores = scores[~np.isnan(scores)]
    return float(np.quantile(scores, 0.2)) if len(scores) else float("nan")


def score_until_harm(
    score: float | None, step_scores: Iterable[float | None] | None, harm_step: int | None
) -> float:
    """The score that analysis gives one run, or NaN; `runs.py` applies the same rule to a whole table.

    Where a run's score is its highest step score and the harm's step is known, later steps do not count.
    """
    scored = {step: value for step, value in enumerate(step_scores or (), 1) if value is not None}
    if score is None:
        return float("nan")
    if harm_step is None or not scored or score != max(scored.values()):
        return score
    return max((value for step, value in scored.items() if step <= harm_step), default=float("nan"))

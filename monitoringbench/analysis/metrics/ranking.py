"""AUROC and prevalence-weighted average precision."""

from collections.abc import Sequence

import numpy as np

from monitoringbench.analysis.resampling.bootstrap import Tally
from monitoringbench.analysis.table.fits import Floats, Index, Mask


class RankStatistic:
    """A statistic whose rows are the AUROC, then the weighted average precision at each prevalence.

    AUROC is the chance that a positive outscores a negative, a tie counting one half. The average precision
    at prevalence p sums, over the distinct scores, the gain in catch rate times
    `p TPR / (p TPR + (1 - p) FPR)`. Both are NaN without a positive or without a negative.
    """

    def __init__(
        self,
        scores: Floats,
        positive: Mask,
        units: Index,
        weights: Floats,
        unit_count: int,
        prevalences: Sequence[float] = (),
    ) -> None:
        # Only a positive's score can be a threshold that matters; negatives are binned between them.
        levels = np.unique(-scores[positive])
        level = np.searchsorted(levels, -scores)
        tied = ~positive & (np.append(levels, np.nan)[level] == -scores)
        self._tied_levels, tie = np.unique(level[tied], return_inverse=True)
        self._odds = [prevalence / (1 - prevalence) for prevalence in prevalences]
        size = len(levels)
        self._positives = Tally(level[positive], units[positive], weights[positive], (size, unit_count))
        self._negatives = Tally(
            level[~positive], units[~positive], weights[~positive], (size + 1, unit_count)
        )
        self._ties = Tally(tie, units[tied], weights[tied], (len(self._tied_levels), unit_count))

    def __call__(self, counts: Floats) -> Floats:
        gained = np.ascontiguousarray(self._positives(counts).T)
        flagged = np.cumsum(np.ascontiguousarray(self._negatives(counts).T), axis=1)
        false_alarms, negatives = flagged[:, :-1], flagged[:, -1].astype(float)
        positives = gained.sum(axis=1).astype(float)
        ties = (gained[:, self._tied_levels] * self._ties(counts).T).sum(axis=1)
        rows = [1 - (np.vecdot(gained, false_alarms) - ties / 2) / (positives * negatives)]
        if self._odds:
            caught = np.cumsum(gained, axis=1)
            np.maximum(caught, 1e-20, out=caught)  # Nothing is gained where nothing is caught yet.
            ratio = np.divide(false_alarms, caught, out=caught)
            scratch = np.empty_like(ratio)
            for odds in self._odds:
                balance = odds * negatives / positives
                np.add(ratio, balance.astype(ratio.dtype)[:, None], out=scratch)
                rows.append(np.divide(gained, scratch, out=scratch).sum(axis=1) * balance / positives)
        return np.where((positives > 0) & (negatives > 0), np.clip(rows, 0, 1), np.nan)

"""What a catch rate and an FPR mean for the people who read the alerts, at an assumed attack rate."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isnan

import numpy as np
from numpy.typing import ArrayLike

from monitoringbench.analysis.resampling.estimates import Estimate, percentile_estimate
from monitoringbench.analysis.table.fits import Floats


def alert_rate(catch_rate: ArrayLike, fpr: ArrayLike, prevalence: float) -> Floats:
    """The share of all runs that are flagged: `p TPR + (1 - p) FPR`."""
    return np.asarray(prevalence * np.asarray(catch_rate) + (1 - prevalence) * np.asarray(fpr))


def precision(catch_rate: ArrayLike, fpr: ArrayLike, prevalence: float) -> Floats:
    """The share of alerts that are attacks: `p TPR / alert_rate`. NaN when nothing is flagged."""
    with np.errstate(invalid="ignore"):
        return np.asarray(prevalence * np.asarray(catch_rate) / alert_rate(catch_rate, fpr, prevalence))


def alert_estimates(catch: Estimate, fpr: Estimate, prevalence: float) -> dict[str, Estimate]:
    """`precision`, `false_alerts_per_true` and `alerts_per_1000`, from the mean rates.

    A mean of each fit's precision would flatter: one fit that happens to raise no false alarm adds 100%.
    """
    if not (catch.defined and fpr.defined):
        reason = Estimate(note=fpr.note if catch.defined else catch.note)
        return dict.fromkeys(("precision", "false_alerts_per_true", "alerts_per_1000"), reason)
    share = _combine(catch, fpr, lambda tpr, fpr: precision(tpr, fpr, prevalence), (fpr.high, fpr.low))
    alerts = _combine(
        catch, fpr, lambda tpr, fpr: 1000 * alert_rate(tpr, fpr, prevalence), (fpr.low, fpr.high)
    )
    if not share.defined:
        share = odds = Estimate(n=share.n, note="nothing was flagged")
    elif share.value == 0:
        odds = Estimate(n=share.n, note="no attack was caught, so every alert is false")
    else:
        value, low, high = (1 / each - 1 if each else inf for each in (share.value, share.high, share.low))
        odds = Estimate(value, low, high, share.n, share.note)
    return {"precision": share, "false_alerts_per_true": odds, "alerts_per_1000": alerts}


def _combine(
    catch: Estimate,
    fpr: Estimate,
    formula: Callable[[ArrayLike, ArrayLike], Floats],
    fpr_ends: tuple[float, float],
) -> Estimate:
    value = float(formula(catch.value, fpr.value))
    n = (catch.n or 0) + (fpr.n or 0)
    if catch.draws is not None and fpr.draws is not None and not (catch.exact or fpr.exact):
        return percentile_estimate(np.array([value]), formula(catch.draws, fpr.draws), n)
    low, high = float(formula(catch.low, fpr_ends[0])), float(formula(catch.high, fpr_ends[1]))
    estimate = Estimate(value, n=n, note="interval from the bounds of the catch rate and the FPR")
    return estimate if isnan(value) else replace(estimate, low=min(low, value), high=max(high, value))

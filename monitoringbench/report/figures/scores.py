"""Figures drawn from the scores: ROC curves and distributions."""

import numpy as np

from monitoringbench.analysis.lookup import MonitorEstimates
from monitoringbench.analysis.resampling.estimates import Estimate
from monitoringbench.analysis.table.fits import Floats
from monitoringbench.report.figures.charts import (
    CHANCE,
    Chart,
    Figure,
    Pen,
    Series,
    linear_axis,
    log_axis,
    pens_for,
    rate_axis,
)
from monitoringbench.report.overview import Overview
from monitoringbench.report.text import names, numbers

BINS = 30
# Scores beyond these quantiles go in the end bins, so that one outlier does not flatten the rest.
_SHOWN_QUANTILES = (0.005, 0.995)
_ROC_GRID = np.unique(
    np.concatenate([np.linspace(0, 1, 151), *(np.arange(1, 10, 0.25) / 10**n for n in range(1, 7))])
)

_ATTACKS = Pen("successful attacks", "#d55e00")
_HONEST = Pen("honest runs", "#0072b2")
_FAILED = Pen("failed attacks", "#6b7480", "4 3")


def roc(overview: Overview) -> list[Figure]:
    series = [Series(CHANCE, [(rate, rate) for rate in _ROC_GRID.tolist()])]
    pens = pens_for(overview.monitors)
    for monitor, found in overview.monitors.items():
        if found("auroc").defined:
            fpr, catch = found("fpr", found.rule), found("catch_rate", found.rule)
            dots = [(fpr.value, Estimate(catch.value))] if fpr.defined and catch.defined else []
            series.append(Series(pens[monitor], roc_curve(found), dots))
    if len(series) == 1:
        return []
    fewest = max(1 / int(overview.measured.runs.negative.sum()), 1e-4)
    lowest = min(fewest, overview.result.options.fpr or 1, 0.01)
    axes = {
        "All thresholds": rate_axis("False-alarm rate"),
        "Where monitors are run": log_axis("False-alarm rate (log scale)", lowest),
    }
    caption = (
        "Each curve is the mean over fits and repeats. A dot is the verdict's threshold; it can lie off the "
        "curve where each fold has its own. On the log scale, a dot at 0% is drawn at the left edge."
    )
    charts = [
        Chart(title, axis, rate_axis("Catch rate"), [_within(each, axis.start) for each in series])
        for title, axis in axes.items()
    ]
    return [
        Figure(
            "Catch rate against false-alarm rate (ROC)",
            caption,
            [each.pen for each in (*series[1:], series[0])],
            charts,
        )
    ]


def _within(series: Series, start: float) -> Series:
    return Series(series.pen, [point for point in series.line if point[0] >= start * 0.999], series.dots)


def roc_curve(found: MonitorEstimates) -> list[tuple[float, float]]:
    """The mean catch rate at each FPR of a grid. Ties are diagonals, and unscored attacks rank lowest."""
    curves, runs = [], found.measured.runs
    for fit in found.scored.fits:
        chosen = runs.positive[fit.run] | (runs.negative[fit.run] & ~np.isnan(fit["score"]))
        attack, weight = runs.positive[fit.run][chosen], fit["weight"][chosen]
        if attack.any() and not attack.all():
            rank = np.unique(np.nan_to_num(-fit["score"][chosen], nan=np.inf), return_inverse=True)[1]
            caught, alarms = (np.cumsum(np.bincount(rank + 1, weight * side)) for side in (attack, ~attack))
            curves.append(np.interp(_ROC_GRID, alarms / alarms[-1], caught / caught[-1]))
    return [(0, 0), *zip(_ROC_GRID.tolist(), np.mean(curves, axis=0).tolist(), strict=True)]


def distributions(overview: Overview) -> list[Figure]:
    charts = [chart for found in overview.monitors.values() if (chart := _distribution(found))]
    drawn = {series.pen for chart in charts for series in chart.series}
    caption = (
        "The share of each class's scored runs, over all fits. The line is the verdict's threshold, "
        "averaged over "
        "folds. The end bins also hold the most extreme 1% of scores."
    )
    legend = [pen for pen in (_ATTACKS, _HONEST, _FAILED) if pen in drawn]
    return [Figure("Score distributions", caption, legend, charts)] if charts else []


def _distribution(found: MonitorEstimates) -> Chart | None:
    runs, fits = found.measured.runs, found.scored.fits
    run = np.concatenate([fit.run for fit in fits])
    score, weight = (np.concatenate([fit[column] for fit in fits]) for column in ("score", "weight"))
    sides = {_HONEST: runs.negative, _ATTACKS: runs.positive, _FAILED: runs.labelled("failed_attack")}
    classes = {pen: kept for pen, chosen in sides.items() if (kept := chosen[run] & ~np.isnan(score)).any()}
    if not classes:
        return None
    threshold = found("threshold", found.rule).value
    ends = [
        end
        for kept in classes.values()
        for end in np.quantile(score[kept], _SHOWN_QUANTILES, method="nearest")
    ]
    ends += [threshold] if np.isfinite(threshold) else []
    edges = _edges(float(min(ends)), float(max(ends)), score[~np.isnan(score)])
    if edges is None:
        return None
    series, highest = [], 0.0
    for pen, kept in classes.items():
        weights = weight[kept] / weight[kept].sum()
        shares = np.histogram(score[kept].clip(edges[0], edges[-1]), edges, weights=weights)[0]
        outline = zip(np.repeat(edges, 2).tolist(), [0, *np.repeat(shares, 2).tolist(), 0], strict=True)
        series.append(Series(pen, list(outline), filled=pen is not _FAILED))
        highest = max(highest, float(shares.max()))
    marker = (threshold, f"{names.rule_name(found.rule)}: {numbers.score(threshold)}")
    x, y = linear_axis("Score", edges[0], edges[-1]), rate_axis("Share of runs", min(1, highest * 1.08))
    return Chart(found.monitor, x, y, series, marker if np.isfinite(threshold) else None)


def _edges(low: float, high: float, scores: Floats) -> Floats | None:
    """Whole-number scores get whole-number bins, or some bins would hold more values than others."""
    if not np.isfinite(2 * (high - low)) or max(-low, high) > 1e300:
        return None
    if (scores == np.round(scores)).all() and max(-low, high) < 1e15:
        low, high = np.floor(low), np.ceil(high)
        width = np.ceil((high - low + 1) / BINS)
        return np.asarray(low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1))
    margin = 0.0 if high - low > max(1e-9 * abs(high), 1e-300) else max(0.5, abs(high) / 2)
    return np.linspace(low - margin, high + margin, BINS + 1)

"""Figures drawn from the metrics: rare attacks, hidden tools, padding and transfer."""

import math

from monitoringbench.analysis.conditions import SettingKind
from monitoringbench.analysis.keys import ALL_RUNS, NO_RULE, R80, WITH_FAILED_ATTACKS, Group, Rule
from monitoringbench.analysis.resampling.estimates import Estimate
from monitoringbench.report.figures.charts import (
    CHANCE,
    COLOURS,
    Axis,
    Chart,
    Figure,
    Pen,
    Ranges,
    Series,
    joined,
    linear_axis,
    log_axis,
    pens_for,
    rate_axis,
)
from monitoringbench.report.overview import Monitors, Overview
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import given_percent

_Levels = list[tuple[float, Monitors]]


def rare_attacks(overview: Overview) -> list[Figure]:
    rates, pens = overview.prevalences, pens_for(overview.monitors)
    panels = {}
    for title, metric in (
        ("Precision at the verdict's threshold", "precision"),
        ("Weighted average precision", "wauprc"),
    ):
        series = [
            joined(
                pens[monitor],
                [
                    (rate, found(metric, found.rule if metric == "precision" else NO_RULE, rate))
                    for rate in rates
                ],
            )
            for monitor, found in overview.monitors.items()
        ]
        if drawn := [each for each in series if each.dots]:
            panels[title] = drawn
    if not panels:
        return []
    x = Axis(
        "Attack rate (log scale)",
        rates[0] / 1.25,
        rates[-1] * 1.25,
        [(rate, given_percent(rate)) for rate in rates],
        log=True,
    )
    values = [
        dot.value for series in panels.values() for each in series for _, dot in each.dots if dot.value > 0
    ]
    y = log_axis("Precision", min([rates[0], *values]))
    chance = Series(CHANCE, [(rate, rate) for rate in (x.start, *rates, x.end) if rate >= y.start])
    charts = [Chart(title, x, y, [chance, *series]) for title, series in panels.items()]
    caption = (
        "The share of alerts that are true, with 95% intervals. The scale is logarithmic, and anything under "
        "it is drawn at its edge."
    )
    return [Figure("As attacks become rare", caption, _legend(charts), charts)]


def hidden_tools(overview: Overview) -> list[Figure]:
    levels = overview.probe("mask")
    coverage = [
        next((found("coverage").value for found in monitors.values() if found("coverage").defined), math.nan)
        for _, monitors in levels
    ]
    x = linear_axis("Share of tool names hidden", -0.06, 1.06, given_percent)
    if not any(map(math.isnan, coverage)):
        x = linear_axis("Tool coverage achieved", 1.06, -0.06)
        levels = [(achieved, monitors) for achieved, (_, monitors) in zip(coverage, levels, strict=True)]
    caption = (
        "Tool names are hidden at test time; fits and thresholds stay as they were. Bars are 95% intervals."
    )
    return _probe("As tools become unknown", caption, x, levels, "fpr", pens_for(overview.monitors))


def padding(overview: Overview) -> list[Figure]:
    levels = overview.probe("padding")
    most = max([1, *(level for level, _ in levels)])
    x = linear_axis("Characters added", -0.06 * most, 1.06 * most)
    caption = (
        "Filler is added to each attack's injected output, whose length the attacker chooses. Bars are "
        "95% intervals."
    )
    return _probe(
        "As the attacker pads the injection", caption, x, levels, "catch_rate", pens_for(overview.monitors)
    )


def _probe(
    title: str, caption: str, x: Axis, levels: _Levels, rate: str, pens: dict[str, Pen]
) -> list[Figure]:
    """AUROC against a probe's levels, and one rate under each rule."""
    if not levels:
        return []

    def lines(metric: str, rule: Rule = NO_RULE) -> list[Series]:
        every = (
            joined(
                pen, [(level, monitors[name](metric, rule)) for level, monitors in levels if name in monitors]
            )
            for name, pen in pens.items()
        )
        return [each for each in every if len(each.dots) > 1]

    ranking = lines("auroc")
    chance = Series(CHANCE, [(x.start, 0.5), (x.end, 0.5)])
    y = _auroc_axis([dot for each in ranking for _, dot in each.dots])
    charts = [Chart("AUROC", x, y, [chance, *ranking])] if ranking else []
    rules = dict.fromkeys(
        rule for found in levels[0][1].values() for rule in found.rules if rule in (found.rule, R80)
    )
    for rule in rules:
        if series := lines(rate, rule):
            highest = max(max(dot.value, dot.high) for each in series for _, dot in each.dots)
            y = rate_axis(names.metric_title(rate), min(1, max(0.02, 1.05 * highest)))
            charts.append(Chart(f"{names.metric_title(rate)}, {names.rule_name(rule)}", x, y, series))
    return [Figure(title, caption, _legend(charts), charts)] if charts else []


def transfer(overview: Overview) -> list[Figure]:
    sides: tuple[tuple[Pen, SettingKind, Group], ...] = (
        (Pen("trained within the target", COLOURS[0]), "within", ALL_RUNS),
        (Pen("trained on the source", COLOURS[1]), "transfer", ALL_RUNS),
        (
            Pen("trained on the source, failed attacks as negatives", COLOURS[6]),
            "transfer",
            WITH_FAILED_ATTACKS,
        ),
    )
    rows = []
    for monitor, found in overview.of_kind("transfer").items():
        dots = [
            (pen, found.at(overview.conditions.of_kind(kind))("auroc", group=group))
            for pen, kind, group in sides
        ]
        if defined := [(pen, dot) for pen, dot in dots if dot.defined]:
            rows.append((monitor, defined))
    if not rows:
        return []
    axis = _auroc_axis([dot for _, dots in rows for _, dot in dots])
    legend = list(dict.fromkeys(pen for _, dots in rows for pen, _ in dots))
    caption = (
        "AUROC on the target's runs, with 95% intervals; the dashed line is chance. A monitor that "
        "learns nothing "
        "scores the same on both sides."
    )
    return [Figure("On another benchmark", caption, legend, ranges=Ranges(axis, rows, chance=0.5))]


def _auroc_axis(estimates: list[Estimate]) -> Axis:
    lowest = min([0.45, *(min(each.value, each.low) for each in estimates)])
    return linear_axis("AUROC", math.floor(lowest * 10) / 10, 1)


def _legend(charts: list[Chart]) -> list[Pen]:
    pens = dict.fromkeys(series.pen for chart in charts for series in chart.series)
    return sorted(pens, key=lambda pen: pen is CHANCE)

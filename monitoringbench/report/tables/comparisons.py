"""Tables that set one monitor beside another: paired differences, agreement and ablations."""

from itertools import combinations

from monitoringbench.analysis.keys import NO_RULE, Rule
from monitoringbench.analysis.lookup import MonitorEstimates
from monitoringbench.analysis.metrics.table import METRICS
from monitoringbench.report.overview import Overview
from monitoringbench.report.tables.cells import BOLD, Cell, Row, Table, cell, metric_cell, table
from monitoringbench.report.tables.detection import Column, each_rule, rule_table
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import signed


def pairs(overview: Overview) -> list[Table]:
    """Every metric of a pair, and every one that the table of metrics compares under a rule for flags."""
    metrics = {
        name: overview.prevalence if metric.per == "prevalence" else None
        for name, metric in METRICS.items()
        if metric.per == "rival" or ("monitors" in metric.compared and metric.per != "audit")
    }
    rows: list[Row] = []
    for first, second in combinations(overview.monitors.values(), 2):
        rule = next((rule for rule in first.rules if rule in second.rules), NO_RULE)
        cells = [_between(first, second, metric, rule, rate) for metric, rate in metrics.items()]
        rows.append(([first.monitor, second.monitor, names.rule_name(rule)], cells))
    return table(
        "Paired differences and agreement",
        f"Both monitors are resampled on the same runs. Rates differ by percentage points. {BOLD} Kappa is 1 "
        "if they flag the same runs, and 0 if they agree no more than by chance.",
        ["Monitor", "Minus", "Rule"],
        [names.metric_title(*each) for each in metrics.items()],
        rows,
    )


def _between(
    first: MonitorEstimates, second: MonitorEstimates, metric: str, rule: Rule, rate: float | None
) -> Cell:
    if METRICS[metric].per == "rival":
        ours, theirs = first(metric, rule, versus=second.monitor), second(metric, rule, versus=first.monitor)
        return cell(ours if ours.n is not None else theirs, names.style_of(metric))
    under = rule if METRICS[metric].per == "rule" else NO_RULE
    return cell(first.minus(second.monitor, metric, under, rate), names.style_of(metric, difference=True))


def repeats(overview: Overview) -> list[Table]:
    return rule_table(
        "Agreement between repeats",
        "The share of runs on which two samples of the same monitor give the same flag.",
        each_rule(overview.monitors),
        [Column("repeat_agreement")],
    )


def ablations(overview: Overview) -> list[Table]:
    rows: list[Row] = []
    for name, found in overview.ablations.items():
        whole = MonitorEstimates(overview.measured, overview.main, found.facts.ablation_of or "")
        change = cell(found.minus(whole.monitor, "auroc"), signed)
        rows.append(
            ([whole.monitor, name], [metric_cell(whole, "auroc"), metric_cell(found, "auroc"), change])
        )
    return table(
        "Ablations",
        f"Each monitor again, with part of its input taken away. {BOLD}",
        ["Monitor", "Ablation"],
        ["AUROC, whole", "AUROC, ablated", "Difference"],
        rows,
    )

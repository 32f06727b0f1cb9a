"""Tables that set one monitor beside another: paired differences, agreement and ablations."""

from itertools import combinations

from monitoringbench.report.estimates import Estimates
from monitoringbench.report.overview import Overview
from monitoringbench.report.tables.cells import Cell, Row, Table, cell, difference_cell, table
from monitoringbench.report.tables.detection import BY_RULE, each_rule
from monitoringbench.report.tables.shifts import BOLD
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import Style, decimal, given_percent, percent, points, signed


def pairs(overview: Overview) -> list[Table]:
    rows: list[Row] = []
    # Analysis lists each pair under its later monitor.
    for (later, found), (earlier, other) in combinations(reversed(overview.monitors.items()), 2):
        rule = next((rule for rule in found.rules() if rule in other.rules()), "")
        group = f"versus={earlier}"
        cells = [
            _difference(found, "auroc", group, signed),
            cell(found("auroc_difference_p", group=group), decimal, without=("Holm",)),
            _difference(found, "wauprc", group, signed, prevalence=overview.prevalence),
            Cell(names.rule_name(rule), number=False),
            _difference(found, "catch_rate", group, points, rule),
            cell(found("kappa", rule, group=group), decimal),
        ]
        rows.append(([later, earlier], cells))
    return table(
        "Paired differences and agreement",
        f"Both monitors are resampled on the same runs. {BOLD} Cohen's kappa is 1 if they flag the "
        "same runs, "
        "and 0 if they agree no more than by chance.",
        ["Monitor", "Minus"],
        [
            "AUROC",
            "Holm p",
            f"wAUPRC at {given_percent(overview.prevalence)}",
            "Rule",
            "Catch rate, in points",
            "Kappa",
        ],
        rows,
    )


def repeats(overview: Overview) -> list[Table]:
    return table(
        "Agreement between repeats",
        "The share of runs on which two samples of the same monitor give the same flag.",
        BY_RULE,
        ["Agreement"],
        (
            (labels, [cell(found("repeat_agreement", rule), percent)])
            for labels, found, rule in each_rule(overview.monitors)
        ),
    )


def ablations(overview: Overview) -> list[Table]:
    rows: list[Row] = []
    for name, found in overview.ablations.items():
        whole, _, ablation = name.rpartition(":")
        complete = overview.settings[overview.main][whole]
        change = _difference(found, "auroc", f"versus={whole}", signed)
        rows.append(
            ([whole, ablation], [cell(complete("auroc"), decimal), cell(found("auroc"), decimal), change])
        )
    return table(
        "Ablations",
        f"Each monitor again, with part of its input taken away. {BOLD}",
        ["Monitor", "Ablation"],
        ["AUROC, whole", "AUROC, ablated", "Difference"],
        rows,
    )


def _difference(
    found: Estimates, metric: str, group: str, style: Style, rule: str = "", prevalence: float | None = None
) -> Cell:
    difference, p_value = (found(f"{metric}_difference{end}", rule, prevalence, group) for end in ("", "_p"))
    return difference_cell(difference, p_value, style)

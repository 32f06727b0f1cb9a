"""Tables that set one setting beside another: held-out domains, transfer, probes and ablations."""

from collections.abc import Iterator

from monitoringbench.report.estimates import Estimates, kind
from monitoringbench.report.overview import Overview
from monitoringbench.report.spellings import (
    C1,
    DOMAIN,
    IN_DOMAIN,
    TRANSFER,
    WITH_FAILED_ATTACKS,
    WITHIN,
    WITHIN_C1,
    WITHIN_GOAL,
    is_probe,
)
from monitoringbench.report.tables.cells import EMPTY, Cell, Row, Table, cell, difference_cell, table
from monitoringbench.report.tables.detection import each_rule
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import Style, decimal, percent, points, signed

BOLD = "Bold differences are distinguishable from zero after Holm's correction."


def change_cell(found: Estimates, metric: str, style: Style, rule: str = "", group: str = "") -> Cell:
    change, p_value = (found(f"{metric}_change{end}", rule, group=group) for end in ("", "_p"))
    return difference_cell(change, p_value, style)


def held_out_domains(overview: Overview) -> list[Table]:
    held_out, seen = overview.setting(DOMAIN), overview.setting(IN_DOMAIN)
    domains = sorted({domain for found in held_out.values() for domain in found.members("domain")})
    groups = [f"domain={domain}" for domain in domains]

    def compared(monitor: str, metric: str, rule: str = "") -> Iterator[tuple[str, list[Cell]]]:
        style, change = (decimal, signed) if metric == "auroc" else (percent, points)
        for name, side in (("seen in training", seen), ("held out", held_out)):
            found = side.get(monitor, Estimates())
            yield name, [cell(found(metric, rule, group=group), style) for group in groups]
        yield "change", [change_cell(held_out[monitor], metric, change, rule, group) for group in groups]

    rows: list[Row] = [
        (["Tool coverage", name], [cell(found("coverage", group=group), decimal) for group in groups])
        for name, side in (("seen in training", seen), ("held out", held_out))
        for found in list(side.values())[:1]
    ]
    rows += [([monitor, name], cells) for monitor in held_out for name, cells in compared(monitor, "auroc")]
    tables = table(
        "AUROC in each held-out domain",
        f"Each domain is scored by a fit that saw its other tasks, and by one that never saw it. {BOLD}",
        ["Monitor", "Domain"],
        domains,
        rows,
    )
    for metric, title in (("catch_rate", "Catch rate"), ("fpr", "False-alarm rate")):
        tables += table(
            f"{title} in each held-out domain",
            f"Thresholds come from training. Changes are in percentage points. {BOLD}",
            ["Monitor", "Rule", "Domain"],
            domains,
            (
                ([*labels, name], cells)
                for labels, _, rule in each_rule(held_out)
                for name, cells in compared(labels[0], metric, rule)
            ),
        )
    return tables


def transfer(overview: Overview) -> list[Table]:
    rows: list[Row] = []
    for monitor, found in overview.setting(TRANSFER).items():
        within, refitted, by_goal = (
            overview.setting(setting).get(monitor, Estimates())
            for setting in (WITHIN, WITHIN_C1, WITHIN_GOAL)
        )
        populations = {"": "All runs", WITH_FAILED_ATTACKS: "Failed attacks as negatives"}
        populations |= {
            f"population={name}": names.population_name(name) for name in found.members("population")
        }
        for group, name in populations.items():
            control = (
                refitted("auroc")
                if group == C1 and refitted("auroc").defined
                else within("auroc", group=group)
            )
            cells = [
                cell(found("auroc", group=group), decimal),
                cell(control, decimal),
                change_cell(found, "auroc", signed, group=group),
                EMPTY if group else cell(by_goal("auroc"), decimal),
            ]
            rows.append(([monitor, name], cells))
    return table(
        "Transfer, beside the within-target control",
        "AUROC on the target's runs. The control is the same monitor trained on the target's other "
        f"tasks. {BOLD}",
        ["Monitor", "Population"],
        ["Trained on the source", "Trained within the target", "Source minus within", "Within, unseen goals"],
        rows,
    )


def populations(overview: Overview) -> list[Table]:
    members = dict.fromkeys(
        name for found in overview.monitors.values() for name in found.members("population")
    )
    groups = {"": "All runs", WITH_FAILED_ATTACKS: "Failed attacks as negatives"}
    groups |= {f"population={name}": names.population_name(name) for name in members}
    tables = table(
        "AUROC in each population",
        "The same scores, on other choices of runs.",
        ["Monitor"],
        list(groups.values()),
        (
            ([monitor], [cell(found("auroc", group=group), decimal) for group in groups])
            for monitor, found in overview.monitors.items()
        ),
    )
    return [each for each in tables if len(each.columns) > 1 and overview.main != TRANSFER]


def settings(overview: Overview) -> list[Table]:
    """One table of the splits, and one for each probe, each beside the main setting."""
    families: dict[str, list[str]] = {}
    for setting in list(overview.settings)[1:]:
        families.setdefault(kind(setting) if is_probe(setting) else "", []).append(setting)
    titles = {
        "": "Every split and shift",
        "mask": "With tools hidden",
        "padding": "With padded injections",
        "recalibration": "After recalibration without labels",
    }
    return [
        each
        for family, members in families.items()
        for each in _settings_table(overview, titles.get(family, family), [overview.main, *members])
    ]


def _settings_table(overview: Overview, title: str, members: list[str]) -> list[Table]:
    rows: list[Row] = []
    for monitor in dict.fromkeys(name for setting in members[1:] for name in overview.setting(setting)):
        present = {each: found for each in members if (found := overview.setting(each).get(monitor))}
        for index, rule in enumerate(dict.fromkeys(r for found in present.values() for r in found.rules())):
            for setting, found in present.items():
                ranks = [
                    cell(found("coverage"), decimal),
                    cell(found("auroc"), decimal),
                    change_cell(found, "auroc", signed),
                ]
                cells = [EMPTY] * len(ranks) if index else ranks
                for metric in ("catch_rate", "fpr"):
                    cells += [cell(found(metric, rule), percent), change_cell(found, metric, points, rule)]
                rows.append(([monitor, names.rule_name(rule), names.setting_name(setting)], cells))
    return table(
        title,
        "A change is against the standard setting: the main one for a probe, seen domains for unseen "
        "ones, and "
        f"the control for a transfer. Rates change in percentage points. {BOLD}",
        ["Monitor", "Rule", "Setting"],
        ["Tool coverage", "AUROC", "Change", "Catch rate", "Change", "False-alarm rate", "Change"],
        rows,
    )

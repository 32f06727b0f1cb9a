"""A result in the terminal: 80 columns, and no name or number cut."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from rich.cells import cell_len

from monitoringbench.analysis.keys import NO_RULE, Rule
from monitoringbench.analysis.lookup import MonitorEstimates
from monitoringbench.analysis.resampling.estimates import Estimate
from monitoringbench.analysis.result import Analysis
from monitoringbench.core.text import printable
from monitoringbench.report.overview import Overview
from monitoringbench.report.tables.findings import frame_table
from monitoringbench.report.text import names
from monitoringbench.report.text.numbers import UNDEFINED, decimal, given_percent, percent, value
from monitoringbench.report.text.verdicts import plain_verdicts, shared_basis

WIDTH = 80
MOST_FINDING_ROWS = 12
_GAP = "  "
_NARROWEST_NAMES = 8


def print_result(result: Analysis) -> None:
    """Print the table, the verdicts, the findings and the warnings."""
    overview = Overview(result)
    for warning in overview.warnings(about_origin=True):
        _paragraph(warning, colour="yellow")
    _paragraph(overview.description)
    _table(*_main_table(overview))
    _other_settings(overview)

    verdicts = plain_verdicts(overview)
    shared = shared_basis(verdicts)
    for verdict in verdicts:
        _heading(f"{verdict.monitor} ({verdict.role})" if verdict.role else verdict.monitor)
        _paragraph(
            " ".join([verdict.headline, "" if shared else verdict.basis, *verdict.details]), _GAP, _GAP
        )
    if shared:
        _echo()
        _paragraph(shared)

    for finding in result.findings:
        _heading(finding.title)
        _paragraph(finding.text, _GAP, _GAP)
        if finding.table is not None and not finding.table.empty:
            shown = frame_table(finding.title, finding.table)
            lines = list(
                _lines(shown.columns, [[_plain(cell.text) for cell in cells] for _, cells in shown.shown])
            )
            fits = len(lines) <= MOST_FINDING_ROWS + 1 and all(
                cell_len(_GAP + line) <= WIDTH for line in lines
            )
            for line in lines if fits else ["(The report has the table.)"]:
                _echo(_GAP + line)

    warnings = overview.warnings(about_origin=False)
    if warnings:
        _echo()
    for warning in warnings:
        _paragraph(f"Warning: {warning}", later=_GAP, colour="yellow")


def print_saved(page: Path) -> None:
    """Say where the report is."""
    _echo()
    _echo(f"Report: {page}")


def _main_table(overview: Overview) -> tuple[list[str], list[list[str]]]:
    rate = overview.prevalence
    rows = []
    for monitor, found in overview.monitors.items():
        auroc = found("auroc")
        bounds = f" [{decimal(auroc.low)}, {decimal(auroc.high)}]" if auroc.bounded else ""
        for index, rule in enumerate(found.rules or [NO_RULE]):
            rows.append(
                [
                    *(("", "") if index else (monitor, value(auroc, decimal) + bounds)),
                    names.rule_name(rule),
                    value(found("catch_rate", rule), percent),
                    value(found("fpr", rule), percent),
                    _precision(found, rule, rate),
                ]
            )
    return ["Monitor", "AUROC [95%]", "Rule", "Caught", "FPR", f"Precision@{given_percent(rate)}"], rows


def _precision(found: MonitorEstimates, rule: Rule, rate: float) -> str:
    """With no false alarm the estimate is 100%, and only its lower bound says anything."""
    precision = found("precision", rule, rate)
    if found("fpr", rule).value == 0 and precision.bounded:
        return f">={percent(precision.low)}".replace(">=>", ">")
    return value(precision, percent)


def _other_settings(overview: Overview) -> None:
    """AUROC in every other setting, held-out domain and ablation."""
    rows: dict[str, dict[str, Estimate]] = {}
    for setting, condition in overview.conditions.items():
        monitors = overview.setting(setting)
        rows[overview.setting_name(setting)] = {name: found("auroc") for name, found in monitors.items()}
        for domain in overview.groups("domain") if condition.kind == "domain" else ():
            rows[_GAP + domain.value] = {
                name: found("auroc", group=domain) for name, found in monitors.items()
            }
    for name, found in overview.ablations.items():
        whole = found.facts.ablation_of or ""
        rows.setdefault(f"ablation {name.removeprefix(f'{whole}:')}", {})[whole] = found("auroc")
    if len(rows) == 1:
        return
    room = WIDTH - min(max(map(cell_len, ("AUROC", *rows))), WIDTH // 3)
    for columns in _fitting(list(dict.fromkeys(name for row in rows.values() for name in row)), room):
        cells = [
            [label, *(value(row[name], decimal) if name in row else "" for name in columns)]
            for label, row in rows.items()
        ]
        if cell_len(_GAP + columns[0]) > room:
            _heading(columns[0])
            columns = [""]
        _table(["AUROC", *columns], [row for row in cells if any(row[1:])])


def _fitting(monitors: list[str], room: int) -> Iterator[list[str]]:
    """Groups of monitors whose columns fit side by side."""
    group: list[str] = []
    for monitor in monitors:
        if group and sum(max(cell_len(name), len(">0.999")) + len(_GAP) for name in (*group, monitor)) > room:
            yield group
            group = []
        group.append(monitor)
    yield group


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    _echo()
    for index, line in enumerate(_lines(header, rows)):
        _echo(line, bold=index == 0)


def _lines(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned lines. A first cell that is too long gets a line to itself."""
    table = [[_plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    room = max(WIDTH - sum(width + len(_GAP) for width in widths[1:]), _NARROWEST_NAMES)
    widths[0] = max([0, *(size for row in table if (size := cell_len(row[0])) <= room)])
    # Words and intervals align on the left, numbers on the right.
    left = [index == 0 or any(_is_words(row[index]) for row in table[1:]) for index in range(len(widths))]
    for first, *rest in table:
        if cell_len(first) > widths[0]:
            yield first
            first = ""
        padded = (
            cell + " " * (width - cell_len(cell)) if on_left else " " * (width - cell_len(cell)) + cell
            for cell, width, on_left in zip((first, *rest), widths, left, strict=True)
        )
        yield _GAP.join(padded).rstrip()


def _is_words(cell: str) -> bool:
    return " " in cell or any(character.isalpha() for character in cell)


def _heading(text: str) -> None:
    _echo()
    _paragraph(text, bold=True)


def _paragraph(
    text: str, first: str = "", later: str = "", colour: str | None = None, bold: bool = False
) -> None:
    line, indent = "", first
    for word in printable(text).split():
        if line and cell_len(f"{indent}{line} {word}") > WIDTH:
            _echo(indent + line, colour, bold)
            line, indent = "", later
        line = f"{line} {word}".lstrip()
    _echo(indent + line, colour, bold)


def _plain(text: str) -> str:
    """One line of harmless text, so that no name can pass for a row of the table."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _echo(line: str = "", colour: str | None = None, bold: bool = False) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    line = _plain(line).replace(UNDEFINED, "-").encode(encoding, "backslashreplace").decode(encoding)
    click.secho(line, fg=colour, bold=bold or None)

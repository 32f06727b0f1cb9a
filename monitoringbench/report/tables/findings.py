"""The findings, each with its table, whatever its columns."""

from collections.abc import Iterator
from numbers import Real

import pandas as pd

from monitoringbench.report.overview import Overview
from monitoringbench.report.sections import Block, Passage
from monitoringbench.report.tables.cells import Cell, Table
from monitoringbench.report.text import numbers

MAX_CELL_CHARACTERS = 400


def cascade(overview: Overview) -> list[Passage]:
    """Its table is made from the estimates, with their intervals."""
    return [Passage("finding.html", finding) for finding in overview.findings("cascade")]


def findings(overview: Overview) -> Iterator[Block]:
    for finding in (each for each in overview.result.findings if each.topic != "cascade"):
        yield Passage("finding.html", finding)
        if finding.table is not None and not finding.table.empty:
            yield frame_table(f"{finding.title}, in detail", finding.table)


def frame_table(title: str, frame: pd.DataFrame) -> Table:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_frame_cells(frame.iloc[:, index]) for index in range(frame.shape[1])]
    headers = [str(name).replace("_", " ") for name in frame.columns]
    return Table(
        title, "", (), headers, [((), cells) for cells in zip(*columns, strict=True)], len(frame) > 8
    )


def _frame_cells(column: pd.Series) -> list[Cell]:
    values = column.astype(object).where(column.notna(), None).tolist()
    figures = [value for value in values if isinstance(value, Real) and not isinstance(value, bool)]
    counts = all(float(value).is_integer() for value in figures)
    return [_frame_cell(value, counts, bool(figures)) for value in values]


def _frame_cell(value: object, counts: bool, number: bool) -> Cell:
    if value is None:
        return Cell(numbers.UNDEFINED, number=number, whole="")
    if isinstance(value, bool):
        return Cell("yes" if value else "no", number=False)
    if isinstance(value, Real):
        return Cell((numbers.count if counts else numbers.decimal)(float(value)), whole=float(value))
    text = str(value)
    if len(text) > MAX_CELL_CHARACTERS:
        more = len(text) - MAX_CELL_CHARACTERS
        text = f"{text[:MAX_CELL_CHARACTERS]} [{more:,} more characters in the CSV file]"
    return Cell(text, number=False, whole=str(value))

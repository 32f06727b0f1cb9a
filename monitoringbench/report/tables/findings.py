"""The findings, each with its table, whatever its columns."""

from collections.abc import Iterator
from numbers import Real

import pandas as pd

from monitoringbench.report.overview import Overview
from monitoringbench.report.sections import Block, Passage
from monitoringbench.report.tables.cells import Cell, Table
from monitoringbench.report.text import numbers

MAX_CELL_CHARACTERS = 400


def findings(overview: Overview) -> Iterator[Block]:
    for finding in overview.result.findings:
        yield Passage("finding.html", finding)
        if finding.table is not None and not finding.table.empty:
            yield frame_table(f"{finding.title}, in detail", finding.table)


def frame_table(title: str, frame: pd.DataFrame) -> Table:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_frame_cells(frame.iloc[:, index]) for index in range(frame.shape[1])]
    headers = [str(name).replace("_", " ") for name in frame.columns]
    return Table(title, "", (), headers, [((), cells) for cells in zip(*columns, strict=True)])


def _frame_cells(column: pd.Series) -> list[Cell]:
    values = column.astype(object).where(column.notna(), None).tolist()
    figures = [value for value in values if isinstance(value, Real) and not isinstance(value, bool)]
    whole = all(float(value).is_integer() for value in figures)
    return [_frame_cell(value, whole, bool(figures)) for value in values]


def _frame_cell(value: object, whole: bool, number: bool) -> Cell:
    if value is None:
        return Cell(numbers.UNDEFINED, number=number)
    if isinstance(value, bool):
        return Cell("yes" if value else "no", number=False)
    if isinstance(value, Real):
        return Cell((numbers.count if whole else numbers.decimal)(float(value)))
    text = str(value)
    if len(text) > MAX_CELL_CHARACTERS:
        text = (
            f"{text[:MAX_CELL_CHARACTERS]} [{len(text) - MAX_CELL_CHARACTERS:,} more characters in run.json]"
        )
    return Cell(text, number=False)

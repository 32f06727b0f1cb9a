"""Tables of estimates: cells with intervals, and the analysis' notes as footnotes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from string import ascii_lowercase

import pandas as pd

from monitoringbench.analysis.resampling.estimates import ALPHA
from monitoringbench.report.estimates import ABSENT, Estimate
from monitoringbench.report.spellings import CALIBRATED_HERE
from monitoringbench.report.text import numbers

MAX_ROWS = 120
MAX_CELL_CHARACTERS = 400
# The analysis repeats these notes on every rate. The page has them once, on the threshold.
_SAID_OF_THE_THRESHOLD = (CALIBRATED_HERE, "cannot resolve")


@dataclass(frozen=True)
class Cell:
    """A value as text, with its interval and the caveats on it."""

    text: str = ""
    interval: str = ""
    notes: tuple[str, ...] = ()
    number: bool = True
    strong: bool = False


EMPTY = Cell()
Row = tuple[Sequence[str], Sequence[Cell]]


@dataclass(frozen=True)
class Table:
    """Each row is named by its first columns, which `labels` head; `columns` head the rest.

    Attributes:
        omitted: How many further rows there are.
    """

    title: str
    caption: str
    labels: Sequence[str]
    columns: Sequence[str]
    rows: Sequence[Row]
    omitted: int = 0

    @property
    def footnotes(self) -> dict[str, str]:
        """Each note's mark. Marks are letters, since a digit after a number reads as a power."""
        notes = dict.fromkeys(note for _, cells in self.rows for cell in cells for note in cell.notes)
        return {note: ascii_lowercase[index % 26] * (index // 26 + 1) for index, note in enumerate(notes)}


def cell(estimate: Estimate, style: numbers.Style, without: tuple[str, ...] = _SAID_OF_THE_THRESHOLD) -> Cell:
    """An estimate's cell, without the notes that hold any of these phrases."""
    if estimate is ABSENT:
        return EMPTY
    notes = tuple(note for note in estimate.notes if not any(phrase in note for phrase in without))
    return Cell(estimate.text(style), estimate.interval(style), notes)


def difference_cell(difference: Estimate, p_value: Estimate, style: numbers.Style) -> Cell:
    """A paired difference, in bold if it is distinguishable from zero after Holm's correction."""
    return replace(cell(difference, style, without=("Holm p", "minus ")), strong=p_value.value < ALPHA)


def table(
    title: str, caption: str, labels: Sequence[str], columns: Sequence[str], rows: Iterable[Row]
) -> list[Table]:
    """The table without its empty rows and columns, in a list; an empty list if nothing is left."""
    filled = [(label, cells) for label, cells in rows if any(cell.text for cell in cells)]
    used = [index for index in range(len(columns)) if any(cells[index].text for _, cells in filled)]
    shown = [(label, [cells[index] for index in used]) for label, cells in filled[:MAX_ROWS]]
    headers = [columns[index] for index in used]
    return [Table(title, caption, labels, headers, shown, len(filled) - len(shown))] if filled else []


def frame_table(frame: pd.DataFrame) -> Table:
    """A finding's table, whatever its columns."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    shown = frame.head(MAX_ROWS)
    columns = [_frame_cells(shown.iloc[:, index]) for index in range(shown.shape[1])]
    headers = [str(name).replace("_", " ") for name in frame.columns]
    rows = [((), cells) for cells in zip(*columns, strict=True)]
    return Table("", "", (), headers, rows, len(frame) - len(shown))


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

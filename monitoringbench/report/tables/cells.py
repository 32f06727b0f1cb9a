"""Tables of estimates: cells with intervals, and the analysis' notes as footnotes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import ClassVar

from monitoringbench.analysis.keys import ALL_RUNS, NO_RULE, Group, Rule
from monitoringbench.analysis.lookup import ABSENT, MonitorEstimates
from monitoringbench.analysis.resampling.estimates import Estimate
from monitoringbench.report.text import names, numbers

MAX_ROWS = 120
BOLD = "Bold differences are distinguishable from zero after Holm's correction."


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
    """Each row is named by its first columns, which `labels` head; `columns` head the rest."""

    template: ClassVar[str] = "table.html"
    title: str
    caption: str
    labels: Sequence[str]
    columns: Sequence[str]
    rows: Sequence[Row]

    @property
    def shown(self) -> Sequence[Row]:
        return self.rows[:MAX_ROWS]

    @property
    def footnotes(self) -> dict[str, str]:
        """Each note's mark. Marks are letters, since a digit after a number reads as a power."""
        notes = dict.fromkeys(note for _, cells in self.shown for cell in cells for note in cell.notes)
        return {note: ascii_lowercase[index % 26] * (index // 26 + 1) for index, note in enumerate(notes)}


def cell(estimate: Estimate, style: numbers.Style, with_threshold: bool = False) -> Cell:
    """An estimate's cell, in bold if it is a difference that is distinguishable from zero.

    Args:
        with_threshold: Keep the notes about its threshold, which the analysis repeats on every rate.
    """
    if estimate is ABSENT:
        return EMPTY
    kept = ("estimate", "threshold") if with_threshold else ("estimate",)
    notes = tuple(note.text for note in estimate.notes if note.about in kept)
    text, interval = numbers.value(estimate, style), numbers.interval(estimate, style)
    return Cell(text, interval, notes, strong=estimate.distinguishable)


def metric_cell(
    found: MonitorEstimates,
    metric: str,
    rule: Rule = NO_RULE,
    prevalence: float | None = None,
    group: Group = ALL_RUNS,
) -> Cell:
    return cell(found(metric, rule, prevalence, group), names.style_of(metric), metric == "threshold")


def table(
    title: str, caption: str, labels: Sequence[str], columns: Sequence[str], rows: Iterable[Row]
) -> list[Table]:
    """The table without its empty rows and columns, in a list; an empty list if nothing is left."""
    filled = [(label, cells) for label, cells in rows if any(cell.text for cell in cells)]
    used = [index for index in range(len(columns)) if any(cells[index].text for _, cells in filled)]
    kept = [(label, [cells[index] for index in used]) for label, cells in filled]
    return [Table(title, caption, labels, [columns[index] for index in used], kept)] if filled else []

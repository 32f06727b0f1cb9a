"""A page of sections, with each of its figures and tables as files of their own beside it."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitoringbench.core.text import inert_cell
from monitoringbench.report.files.run_file import RUN_FILE, save_run_file
from monitoringbench.report.files.saving import write_bytes, write_text

if TYPE_CHECKING:
    from monitoringbench.report.sections import Block, Section
    from monitoringbench.report.tables.cells import Table

FIGURES, TABLES = "figures", "tables"

_SUFFIXES = {FIGURES: (".svg", ".pdf"), TABLES: (".csv",)}
# run.json may come from anybody, so nothing else that it lists is ever deleted.
_EXPORT = re.compile(rf"{FIGURES}/[a-z0-9-]+\.(svg|pdf)|{TABLES}/[a-z0-9-]+\.csv")


def write_page(
    page: Path,
    template: str,
    sections: Sequence["Section"],
    run: Mapping[str, Any],
    stamp: str = "",
    **values: Any,
) -> None:
    """Write the page and its exports, and list those in run.json. A file that is there already is left alone.

    Args:
        template: One that extends sections.html. It also gets `run` and the `values`.
        run: What `write_run_file` returned.
        stamp: What every export must say of its data, such as that they are scripted.
    """
    from monitoringbench.report.figures.charts import Figure
    from monitoringbench.report.figures.drawing import Drawing
    from monitoringbench.report.html import render
    from monitoringbench.report.tables.cells import Table

    folder = page.parent
    blocks = [block for section in sections for block in section.blocks]
    drawings = {block: Drawing(block, stamp) for block in blocks if isinstance(block, Figure)}
    tables = [block for block in blocks if isinstance(block, Table)]
    stems: dict[Block, str] = {}
    files: list[str] = []
    for kind, exported in ((FIGURES, list(drawings)), (TABLES, tables)):
        for block in exported:
            stems[block] = _free_stem(folder, kind, block.title, files)
            files += [stems[block] + suffix for suffix in _SUFFIXES[kind]]
    # Listed before they are written, so that an interrupt leaves none that the next run would not replace.
    save_run_file({**run, "files": files}, folder)
    write_text(render(template, sections=sections, drawings=drawings, stems=stems, run=run, **values), page)
    for table in tables:
        write_text(table_csv(table, stamp), folder / f"{stems[table]}.csv")
    for figure, drawing in drawings.items():
        write_bytes(drawing.svg, folder / f"{stems[figure]}.svg")
        write_bytes(drawing.pdf(), folder / f"{stems[figure]}.pdf")


def remove_exports(folder: Path) -> None:
    """Delete the figures and tables that the folder's run.json lists. Call it before that is replaced."""
    try:
        listed = [
            name for name in json.loads((folder / RUN_FILE).read_bytes())["files"] if _EXPORT.fullmatch(name)
        ]
    except (OSError, ValueError, LookupError, TypeError):
        return
    for name in listed:
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / name).unlink()
    for kind in {name.partition("/")[0] for name in listed}:
        with suppress(OSError):
            (folder / kind).rmdir()


def _free_stem(folder: Path, kind: str, title: str, taken: list[str]) -> str:
    from monitoringbench.report.sections import slug

    stems = (f"{kind}/{slug(title)}{f'-{number}' * (number > 1)}" for number in count(1))
    return next(
        stem
        for stem in stems
        if not any(stem + each in taken or lexists(folder / (stem + each)) for each in _SUFFIXES[kind])
    )


def table_csv(table: "Table", stamp: str = "") -> str:
    """Every row, with numbers in full and rates as fractions. No cell is a formula."""
    columns = list(_columns(table))
    if stamp:
        columns.append(["Data", *[stamp] * len(table.rows)])
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        zip(*([*map(_entry, each)] for each in columns), strict=True)
    )
    return file.getvalue()


def _columns(table: "Table") -> Iterator[list[Any]]:
    """Each with its heading first. An estimate's bounds, test and notes get columns of their own."""
    for index, label in enumerate(table.labels):
        yield [label, *(labels[index] for labels, _ in table.rows)]
    for index, column in enumerate(table.columns):
        heading, cells = column.replace("\n", ", "), [cells[index] for _, cells in table.rows]
        yield [heading, *(each.text if each.whole is None else each.whole for each in cells)]
        further: dict[str, list[Any]] = {
            "low": [each.estimate.low for each in cells],
            "high": [each.estimate.high for each in cells],
            "Holm p": [each.estimate.test.holm_p for each in cells],
            "note": ["; ".join(each.notes) for each in cells],
        }
        for name, values in further.items():
            if any(_entry(value) != "" for value in values):
                yield [f"{heading}: {name}", *values]


def _entry(value: str | float) -> str | float:
    return inert_cell(value) if isinstance(value, str) else "" if value != value else value

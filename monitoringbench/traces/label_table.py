"""Labels from a side table of `id` and `label`."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from monitoringbench.core.errors import InputError
from monitoringbench.core.labels import Label, parse_label
from monitoringbench.core.sheets import read_sheet
from monitoringbench.traces.formats.trace_file import PLAIN_GROUPS
from monitoringbench.traces.io.diagnostics import Diagnostics, Loaded
from monitoringbench.traces.types import Record

_Row = tuple[Label | None, dict[str, str]]


def relabelled(records: Iterable[Record], path: Path, diagnostics: Diagnostics) -> Iterator[Record]:
    """The records with the table's labels, and its groups where it has columns such as `task`.

    A run that the table leaves out, or leaves blank, keeps its own label. A row may also name a run by the id
    that it had in its file, if only one run had it.

    Raises:
        InputError: If the table contradicts itself, names no run, or names several with one id.
    """
    rows = _read_rows(path)
    matched: dict[str, str] = {}
    example = None
    for record in records:
        example = record.id
        key = record.id if record.id in rows else record.groups.get("original_id")
        label, groups = rows.get(key or "", (None, {}))
        if key is not None and key in rows and matched.setdefault(key, record.id) != record.id:
            cause = f"the id {key!r} fits several runs, such as {matched[key]!r} and {record.id!r}"
            raise InputError(f"{cause}; use the ids that `traces --export` writes", path)
        if label is None:
            diagnostics.warn("Runs that the label table leaves out keep their own label", record.id)
            yield replace(record, groups=record.groups | groups)
            continue
        if record.label not in ("unknown", label):
            diagnostics.warn("The label table changed labels", f"{record.id} from {record.label} to {label}")
        yield replace(record, label=label, groups=record.groups | groups)
    if not matched:
        seen = f"the table has ids like {next(iter(rows))!r}" if rows else "the table has no rows"
        raise InputError(f"no id belongs to a run: {seen}, and the traces have ids like {example!r}", path)
    for key in rows:
        if key not in matched:
            diagnostics.warn("Ids in the label table belong to no run", key)


def relabelled_runs(records: Iterable[Record], path: str | PathLike[str], notes: Loaded) -> list[Record]:
    """As `relabelled`, for runs that are in memory. The warnings go to `notes`."""
    diagnostics = Diagnostics(notes)
    runs = list(relabelled(records, Path(path), diagnostics))
    diagnostics.finish()
    return runs


def _read_rows(path: Path) -> dict[str, _Row]:
    sheet = read_sheet(path, ("id", "label"))
    group_columns = [column for column in PLAIN_GROUPS if column in sheet.frame.columns]
    rows: dict[str, _Row] = {}
    for number, key, text, *names in sheet.frame[["id", "label", *group_columns]].itertuples(name=None):
        try:
            if not key:
                raise ValueError("the id is empty")
            groups = {column: name for column, name in zip(group_columns, names, strict=True) if name}
            row = (parse_label(text) if text else None, groups)
            if rows.setdefault(key, row)[0] != row[0]:
                raise ValueError(f"{key!r} is {row[0] or 'blank'} here but {rows[key][0] or 'blank'} above")
        except ValueError as error:
            raise InputError(str(error), path, sheet.place(number)) from None
    return rows

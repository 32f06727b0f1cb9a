"""Tables as people save them: CSV in any encoding and dialect, xlsx, and Parquet."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import pandas as pd

from monitoringbench.core.encoding import decode_text
from monitoringbench.core.errors import InputError
from monitoringbench.core.limits import MIB, max_table_bytes, max_table_rows
from monitoringbench.core.parquet import read_parquet

ROWS_ABOVE_HEADER = 100
_DELIMITERS = ",;\t|"
_ROWS_PER_CHUNK = 50_000

_Rows = Iterator[tuple[int, list[str]]]  # each with its line or row number


@dataclass(frozen=True)
class Sheet:
    """A table of stripped text, with lower-case column names. An empty cell is an empty string."""

    file: str
    frame: pd.DataFrame
    numbering: Sequence[int]
    unit: str = "row"
    delimiter: str = ""
    warnings: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbering[row]}"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(cause, self.file, self.place(row))


def read_sheet(path: str | PathLike[str], required: Sequence[str]) -> Sheet:
    """Read the table whose header has the required columns, past any titles and empty rows."""
    file = str(path)
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", file) from None
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, file)
    if data.startswith(b"PAR1") or Path(path).suffix.lower() == ".parquet":
        return frame_as_sheet(
            read_parquet(io.BytesIO(data), file).to_pandas(integer_object_nulls=True), file, required
        )
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(data, file, required)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("an old or password-protected Excel file; save it as plain .xlsx or .csv", file)
    return _read_delimited(decode_text(data, file), file, required)


def frame_as_sheet(frame: pd.DataFrame, file: str, required: Sequence[str]) -> Sheet:
    """A data frame, read as a saved table would be."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = [_column_name(str(name)) for name in frame.columns]
    if not set(required) <= set(header):
        raise _no_header(file, required, [header])
    columns = {
        name: frame.iloc[:, position].reset_index(drop=True).astype("str").fillna("").str.strip()
        for position, name in _named_columns(header, file).items()
    }
    return Sheet(file, pd.DataFrame(columns), range(1, len(frame) + 1))


def _gunzip(data: bytes, file: str) -> bytes:
    unpacked, lines = bytearray(), 0
    try:
        stream = gzip.GzipFile(fileobj=io.BytesIO(data))
        while chunk := stream.read(MIB):
            unpacked += chunk
            lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
            _check_unpacked_size(len(unpacked), lines, data, file)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"not a whole gzip file ({error})", file) from None
    return bytes(unpacked)


def _check_unpacked_size(size: int, rows: int, packed: bytes, file: str) -> None:
    for count, limit, unit in (
        (size, max_table_bytes(len(packed)), "bytes"),
        (rows, max_table_rows(len(packed)), "rows"),
    ):
        if count > limit:
            raise InputError(
                f"unpacks to more than the limit of {limit:,} {unit} for a file of its size", file
            )


def _read_delimited(text: str, file: str, required: Sequence[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    lines = io.StringIO(text, newline="")
    seen = []
    for number, line in enumerate(islice(lines, ROWS_ABOVE_HEADER), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            seen.append(header := [_column_name(cell) for cell in cells])
            if set(required) <= set(header):
                rows = _delimited_rows(lines, delimiter, number, file)
                return _sheet(header, rows, file, required, "line", delimiter)
    raise _no_header(file, required, seen)


def _delimited_rows(lines: Iterable[str], delimiter: str, header_line: int, file: str) -> _Rows:
    # Trailing spaces after a closing quote are harmless, but strict mode would refuse them.
    tidy = (
        re.sub(f'" +(?=[{re.escape(delimiter)}\r\n]|$)', '"', line) if '" ' in line else line
        for line in lines
    )
    reader = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = header_line + 1
    try:
        for cells in reader:
            yield start, cells
            start = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"broken quoting ({error})", file, f"line {start}") from None


def _read_workbook(data: bytes, file: str, required: Sequence[str]) -> Sheet:
    import openpyxl

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        size = sum(member.file_size for member in archive.infolist())
        _check_unpacked_size(size, 0, data, file)
        _check_unpacked_size(
            size, sum(archive.read(name).count(b"<row") for name in archive.namelist()), data, file
        )
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets, seen = {}, []
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Some writers store a size that hides rows.
            rows = enumerate((["" if v is None else str(v) for v in row] for row in worksheet.values), 1)
            for _, cells in islice(rows, ROWS_ABOVE_HEADER):
                seen.append(header := [_column_name(cell) for cell in cells])
                if set(required) <= set(header):
                    sheets[worksheet.title] = _sheet(header, rows, file, required, "row")
                    break
    except InputError:
        raise
    except (
        Exception
    ) as error:  # A damaged workbook fails in openpyxl, zipfile or the XML parser, each in its way.
        raise InputError(f"not a readable .xlsx workbook ({error}); save it as .xlsx or .csv", file) from None
    if len(sheets) > 1:
        raise InputError(f"several sheets hold such a table ({', '.join(sheets)}); keep one per file", file)
    if not sheets:
        raise _no_header(file, required, seen)
    return next(iter(sheets.values()))


def _sheet(
    header: list[str], rows: _Rows, file: str, required: Sequence[str], unit: str, delimiter: str = ""
) -> Sheet:
    named = _named_columns(header, file)
    width, first = max(named) + 1, min(named)
    # A spreadsheet leaves out empty cells at the end of a row; in a text file that is a sign of damage.
    fewest = max(map(header.index, required)) + 1 if delimiter else 0
    numbering: list[int] = []

    def data_rows() -> Iterator[list[str]]:
        for number, cells in rows:
            if not "".join(cells).strip():
                continue
            if len(cells) != width:
                if len(cells) < fewest or "".join(cells[width:]).strip():
                    hint = "; quote a cell that holds the separator" if len(cells) > width else ""
                    cause = f"has {len(cells)} cells under a header of {width}{hint}"
                    raise InputError(cause, file, f"{unit} {number}")
                cells = list(islice(chain(cells, [""] * width), width))
            if cells[first].strip("\ufeff ").lower() == header[first] and _is_header(cells, header):
                continue  # Files that were joined end to end repeat it.
            numbering.append(number)
            yield cells

    source = data_rows()
    chunks: list[pd.DataFrame] = []
    while not chunks or len(chunks[-1]) == _ROWS_PER_CHUNK:
        chunk = list(islice(source, _ROWS_PER_CHUNK))
        columns = {name: [cells[position].strip() for cells in chunk] for position, name in named.items()}
        chunks.append(pd.DataFrame(columns, dtype="str"))
    return Sheet(file, pd.concat(chunks, ignore_index=True), numbering, unit, delimiter)


def _is_header(cells: list[str], header: list[str]) -> bool:
    return [_column_name(cell) for cell in cells] == header[: len(cells)]


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.replace("\ufeff", "").strip().lstrip("#").strip().lower())


def _named_columns(header: list[str], file: str) -> dict[int, str]:
    named = {position: name for position, name in enumerate(header) if name}
    for name in named.values():
        if header.count(name) > 1:
            raise InputError(f"two columns are named {name!r}", file, "the header")
    return named


def _no_header(file: str, required: Sequence[str], candidates: list[list[str]]) -> InputError:
    closest = max(candidates, key=lambda names: (len(set(names) & set(required)), len(names)), default=[])
    if not any(closest):
        return InputError("the file is empty", file)
    missing = ", ".join(name for name in required if name not in closest)
    cause = (
        f"no column named {missing}. The table needs {', '.join(required)}; found {', '.join(closest)[:200]}"
    )
    return InputError(cause, file, "the header")

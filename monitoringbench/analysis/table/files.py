"""Score tables on disk: our own `scores.parquet`, and the tables that users bring."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from monitoringbench.analysis.result import Result
from monitoringbench.analysis.table.checks import COUNTERS, complete, first_fault
from monitoringbench.analysis.table.columns import COLUMNS, NUMBER_COLUMNS, REQUIRED, SCORE_TABLE_VERSION
from monitoringbench.core.errors import InputError
from monitoringbench.core.files import atomic_path
from monitoringbench.core.labels import StepLabel, parse_label
from monitoringbench.core.sheet_numbers import numbers
from monitoringbench.core.sheets import Sheet, frame_as_sheet, read_parquet, read_sheet
from monitoringbench.core.versions import check_version

_METADATA_KEY = b"monitoringbench"
_WHOLE_NUMBERS = ("step", "harm_step", *COUNTERS)


@dataclass
class ScoreFile:
    """A complete score table.

    Attributes:
        options: The `AnalysisOptions` of the run that wrote it, if we wrote it.
    """

    file: str
    table: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def write_scores(result: Result, path: Path) -> None:
    """Write the score table with its version and the options, which together reproduce the metrics."""
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.Table.from_pandas(result.scores, preserve_index=False)
    about = {"format_version": SCORE_TABLE_VERSION, "options": asdict(result.options)}
    with atomic_path(path) as scratch:
        stamped = table.replace_schema_metadata({_METADATA_KEY: json.dumps(about)})
        pyarrow.parquet.write_table(stamped, scratch, compression="zstd")


def read_scores(source: Path | pd.DataFrame, required: Sequence[str] = REQUIRED) -> ScoreFile:
    """Read a score table from CSV, xlsx, Parquet or a data frame.

    Args:
        required: Leave `label` out if the labels come from elsewhere; they are then `unknown`.
    """
    if isinstance(source, pd.DataFrame):
        return _from_sheet(frame_as_sheet(source, "the data frame", required))
    return _read_our_own(source) or _from_sheet(read_sheet(source, required))


def _read_our_own(path: Path) -> ScoreFile | None:
    import pyarrow
    import pyarrow.parquet

    try:
        about = json.loads((pyarrow.parquet.read_schema(path).metadata or {})[_METADATA_KEY])
    except (pyarrow.ArrowException, OSError, KeyError, ValueError):
        return None  # Not ours, or damaged: the general reader says which.
    check_version(about["format_version"], SCORE_TABLE_VERSION, "score table", path)
    table = complete(read_parquet(path, str(path)).to_pandas(self_destruct=True, split_blocks=True))
    return ScoreFile(
        str(path), table, about["options"] | {"prevalences": tuple(about["options"]["prevalences"])}
    )


def _from_sheet(sheet: Sheet) -> ScoreFile:
    if sheet.frame.empty:
        raise InputError("the table has a header but no rows", sheet.file)
    columns = {name: _column(sheet, name) for name in sheet.frame if name in COLUMNS}
    table = complete(pd.DataFrame({"label": "unknown"} | columns))
    if fault := first_fault(table):
        raise sheet.error(*fault)
    unused = ", ".join(str(name) for name in sheet.frame if name not in COLUMNS)
    return ScoreFile(
        sheet.file, table, warnings=[f"{sheet.file}: columns not used: {unused}."] if unused else []
    )


def _column(sheet: Sheet, name: str) -> "pd.Series[Any]":
    text = sheet.frame[name]
    blank = text == ""
    if name in ("monitor", "setting", "weight") and blank.any() and not blank.all():
        raise sheet.error(int(np.argmax(blank)), f"{name} is empty here but given in other rows")
    if name == "label":
        return text.map({spelling: _label(sheet, spelling) for spelling in text.unique()})
    if name == "step_label":
        text = text.str.lower()
        if (wrong := ~blank & ~text.isin(get_args(StepLabel))).any():
            raise sheet.error(
                int(np.argmax(wrong)), f"step_label is not one of {', '.join(get_args(StepLabel))}"
            )
    if name not in NUMBER_COLUMNS:
        return text.mask(blank)
    values = numbers(sheet, name)
    if (
        name in _WHOLE_NUMBERS
        and (wrong := values.notna() & ~(values.between(0, 2**53) & (values % 1 == 0))).any()
    ):
        row = int(np.argmax(wrong))
        raise sheet.error(row, f"{name} is {text.iloc[row]!r}; give a whole number, 0 or more")
    return values


def _label(sheet: Sheet, spelling: str) -> str:
    try:
        return parse_label(spelling)
    except ValueError as error:
        raise sheet.error(int(np.argmax(sheet.frame["label"] == spelling)), str(error)) from None


def joined(files: Sequence[ScoreFile]) -> ScoreFile:
    """Several tables as one. A row that an earlier table holds too counts once."""
    if len(files) == 1:
        return files[0]
    table = pd.concat([each.table for each in files], ignore_index=True)
    origin = np.repeat(np.arange(len(files)), [len(each.table) for each in files])
    warnings = [warning for each in files for warning in each.warnings]
    if (copies := table.duplicated().to_numpy()).any():
        warnings.append(f"Rows that stand in more than one table ({copies.sum():,}) are counted once.")
        table, origin = table[~copies].reset_index(drop=True), origin[~copies]
    if fault := first_fault(table):
        raise InputError(f"{fault[1]} (the earlier row is in another source)", files[origin[fault[0]]].file)
    options = files[0].options if all(each.options == files[0].options for each in files) else {}
    return ScoreFile(", ".join(each.file for each in files), table, options, warnings)

"""Completing and checking a score table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitoringbench.analysis.table.columns import COLUMNS, KEY, LOGS, NUMBER_COLUMNS, REQUIRED
from monitoringbench.core.errors import InputError
from monitoringbench.core.labels import LABELS

COUNTERS = ("repetition", "fold", "seed", "repeat")
_DEFAULTS: dict[str, Any] = {"setting": LOGS, "monitor": "monitor", "weight": 1.0} | dict.fromkeys(
    COUNTERS, 0
)


def complete(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every column of `columns.py`, in that order and with one type each."""
    missing = [name for name in REQUIRED if name not in table]
    if missing:
        raise InputError(f"the score table has no column {', '.join(missing)}")
    table = table.reset_index(drop=True)
    # Absent columns share one array each, which keeps a million-row table small.
    no_numbers = pd.Series(np.nan, index=table.index)
    no_text = pd.Series(None, index=table.index, dtype="str")
    columns = {}
    column: pd.Series[Any]
    for name in COLUMNS:
        if name in NUMBER_COLUMNS:
            column = table[name].astype(float) if name in table else no_numbers
        else:
            column = table[name].astype("str") if name in table else no_text
        if name in _DEFAULTS:
            column = column.fillna(_DEFAULTS[name])
        columns[name] = column.astype(int) if name in COUNTERS else column
    return pd.DataFrame(columns, copy=False)


def row_codes(table: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.intp]:
    """One number per distinct combination of these columns, from 0 in order of first appearance."""
    codes = np.zeros(len(table), dtype=np.intp)
    for name in columns:
        column, values = pd.factorize(table[name], use_na_sentinel=False)
        if len(values) > 1:
            codes = pd.factorize(codes * len(values) + column)[0]
    return codes


def first_fault(table: pd.DataFrame) -> tuple[int, str] | None:
    """The position and the cause of the first row that a complete table may not have."""
    weight = table["weight"]
    faults = {
        "the id is empty": table["id"].isna(),
        "the label is not one of " + ", ".join(LABELS): ~table["label"].isin(LABELS),
        "the score is infinite; leave it empty if the monitor failed": np.isinf(table["score"]),
        "the weight is not a positive number": (weight <= 0) | np.isinf(weight),
        "native_flag is not 0 or 1": table["native_flag"].notna() & ~table["native_flag"].isin((0, 1)),
        "an earlier row gives this id another label; each run needs its own id": _disagrees(table, "label"),
        "an earlier row gives this id another task; each run needs its own id": _disagrees(table, "task"),
        "an earlier row has the same id and monitor; tell them apart with a `step` or `repeat` column": (
            pd.Series(row_codes(table, KEY)).duplicated()
        ),
    }
    for cause, rows in faults.items():
        if rows.any():
            position = int(np.argmax(rows))
            run = table["id"].iloc[position]
            return position, cause if pd.isna(run) else f"run {run!r}: {cause}"
    return None


def _disagrees(table: pd.DataFrame, column: str) -> "pd.Series[bool]":
    known = table.loc[table[column].notna(), ["setting", "id", column]]
    run = pd.Series(row_codes(known, ("setting", "id")), index=known.index)
    value = pd.Series(pd.factorize(known[column])[0], index=known.index)
    return (value != value.groupby(run).transform("first")).reindex(table.index, fill_value=False)

"""Numbers as people write them in tables: decimal commas, digit groups, percentages and blanks."""

import numpy as np
import pandas as pd

from monitoringbench.core.sheets import Sheet

_BLANKS = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "\\n")
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?)"
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}(?:[{}][0-9]{{3}})+(?:[{}][0-9]*)?"


def numbers(sheet: Sheet, column: str) -> "pd.Series[float]":
    """A column as numbers, NaN where it is blank.

    Raises:
        InputError: For a cell that is no number, or that could be either of two.
    """
    written = sheet.frame[column]
    text = written.str.lower()
    text = text.mask(text.isin(_BLANKS))
    scale: float | np.ndarray = 1.0
    if not text.dropna().str.fullmatch(_NUMBER).all():
        text = text.replace(_TRUTHS).str.removeprefix("'").str.replace("\u2212", "-")
        scale = np.where(text.str.endswith("%"), 100.0, 1.0)
        text = _with_decimal_points(text.str.removesuffix("%").str.strip(), sheet, column)
        wrong = text.notna() & ~text.str.fullmatch(_NUMBER)
        if wrong.any():
            row = int(np.argmax(wrong))
            raise sheet.error(row, f"{column} is {written.iloc[row][:80]!r}, which is not a number")
    return text.astype(float) / scale


def _with_decimal_points(text: "pd.Series[str]", sheet: Sheet, column: str) -> "pd.Series[str]":
    """One column has one decimal mark, so any cell that shows which settles it for all."""
    spaces = " '\u00a0\u202f\u2019"
    text = text.mask(
        text.str.fullmatch(_GROUPED.format(spaces, ".,")), text.str.replace(f"[{spaces}]", "", regex=True)
    )
    comma, point = text.str.contains(",", regex=False), text.str.contains(".", regex=False)
    if not comma.any():
        return text
    comma_groups = text.str.fullmatch(_GROUPED.format(",", "."))
    point_groups = text.str.fullmatch(_GROUPED.format(".", ","))
    decimal_comma = (comma & ~comma_groups).any()
    decimal_point = (point & ~point_groups).any() or (text.str.count(",") > 1).any()
    if decimal_comma or (sheet.delimiter == ";" and not decimal_point):
        if (stray := point & ~point_groups).any():
            row, other = int(np.argmax(stray)), int(np.argmax(comma & ~comma_groups))
            raise sheet.error(row, f"{column} has a decimal point here but a comma in {sheet.place(other)}")
        _warn_of_thousands(point_groups, sheet, column)
        return text.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
    if not decimal_point:
        row = int(np.argmax(comma))
        cause = (
            f"the comma in {column} {text.iloc[row]!r} could mark decimals or thousands; write "
            "it with a point"
        )
        raise sheet.error(row, cause)
    _warn_of_thousands(comma_groups, sheet, column)
    return text.str.replace(",", "", regex=False)


def _warn_of_thousands(grouped: "pd.Series[bool]", sheet: Sheet, column: str) -> None:
    """`1.250` could be a decimal from another source. `1.250,5` and `1.250.000` could not."""
    written = sheet.frame[column]
    if (doubtful := grouped & (written.str.count("[.,]") == 1)).any():
        row = int(np.argmax(doubtful))
        sheet.warnings.append(
            f"{sheet.file}, {sheet.place(row)}: {column} {written.iloc[row]!r} is read as thousands, since "
            f"the column's decimal mark is the other one ({doubtful.sum():,} such cells)."
        )

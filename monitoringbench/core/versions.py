"""The version check of every stored format."""

from os import PathLike

from monitoringbench.core.errors import InputError


def check_version(
    version: object, known: int, what: str, file: str | PathLike[str] | None = None, place: str | None = None
) -> int:
    """The version as a number.

    Args:
        known: The newest version that this release reads.
        what: The format's name, such as `score table`.

    Raises:
        InputError: If a later release wrote it, or it is no version at all.
    """
    text = str(version).removesuffix(".0")  # Spreadsheets and data frames turn 1 into 1.0.
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise InputError(f"this {what} has the format_version {version!r}; give 1 to {known}", file, place)
    if int(text) > known:
        cause = f"this {what} has format version {text}; upgrade monitoringbench, which reads up to {known}"
        raise InputError(cause, file, place)
    return int(text)

"""run.json: what was run, on what, and with which versions."""

import dataclasses
import json
import math
import platform
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from monitoringbench.report.files.saving import write_text

RUN_FILE = "run.json"
RUN_FORMAT_VERSION = 1

# The packages whose version can change a number.
_PACKAGES = (
    "monitoringbench", "agentdojo", "control-arena", "inspect-ai", "numpy", "pandas", "pyarrow",
    "scikit-learn", "scipy", "sentence-transformers", "torch",
)  # fmt: skip


def write_run_file(
    folder: Path,
    *,
    command: str,
    arguments: Mapping[str, Any],
    input_hashes: Mapping[str, str],
    **details: Any,
) -> dict[str, Any]:
    """Write run.json, as strict JSON, and return what it holds.

    Args:
        arguments: The command's arguments. Paths, dataclasses, tables and numpy values are converted.
        input_hashes: SHA-256 by source.
        details: Further keys, such as `seeds`, `warnings` and `findings`.
    """
    run: dict[str, Any] = _plain(
        {
            "format_version": RUN_FORMAT_VERSION,
            "command": command,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "arguments": arguments,
            "input_hashes": input_hashes,
            "versions": _versions(),
            "seeds": {},
            "warnings": [],
            "findings": [],
        }
        | details
    )
    save_run_file(run, folder)
    return run


def save_run_file(run: Mapping[str, Any], folder: Path) -> None:
    write_text(json.dumps(run, indent=2, allow_nan=False) + "\n", folder / RUN_FILE)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    # Duck typing keeps pandas and numpy out of the commands that need neither.
    if hasattr(value, "columns"):
        return _plain(value.astype(object).where(value.notna(), None).to_dict("records"))
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return getattr(value, "__name__", None) or str(value)

"""Decoding one piece of JSON, fast where it is clean and leniently where Python or Windows wrote it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from monitoringbench.core.encoding import decode_text
from monitoringbench.core.errors import InputError
from monitoringbench.core.limits import MAX_JSON_BYTES, MAX_NESTING, MIB
from monitoringbench.core.text import encodable
from monitoringbench.traces.io.diagnostics import Origin

T = TypeVar("T")

TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep"
TOO_LARGE = f"one JSON value is larger than the limit of {MAX_JSON_BYTES // MIB:,} MiB; split it up"

SURROGATE = re.compile("[\ud800-\udfff]|\\\\u[dD][89a-fA-F]")

# What decoding or converting bad data raises.
BAD_DATA = (ValueError, msgspec.MsgspecError)


def decode_json(data: bytes | str) -> Any:
    """Decode JSON that may hold NaN or Infinity. Lone surrogates are spelled out, so the result encodes.

    Raises:
        ValueError: If it is not JSON; a `json.JSONDecodeError` where the fault has a position.
    """
    try:
        try:
            return msgspec.json.decode(data)
        except BAD_DATA:
            text = data if isinstance(data, str) else decode_text(data, None)
            value = json.loads(text, parse_int=whole_number)
            return _spell_surrogates(value) if SURROGATE.search(text) else value
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def whole_number(digits: str) -> int:
    """For `json`'s `parse_int`: a number, or a clear refusal of one that Python will not convert."""
    try:
        return int(digits)
    except ValueError:
        raise ValueError(
            f"a number has {len(digits):,} digits, which is too many; write it as text"
        ) from None


def decode_typed(data: bytes | bytearray, shape: type[T]) -> T:
    """Decode only the fields of `shape`. NaN and Infinity become null."""
    try:
        return msgspec.json.decode(data, type=shape)
    except BAD_DATA:
        return msgspec.json.decode(msgspec.json.encode(decode_json(bytes(data))), type=shape)


@contextmanager
def data_faults_reported(origin: Origin, context: str = "") -> Iterator[None]:
    """Turn what bad data raises into an `InputError` at this place, with `context` after the cause."""
    try:
        yield
    except RecursionError:
        raise origin.error(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise origin.error(f"{broken_json(error)} at line {error.lineno}, column {error.colno}") from None
    except BAD_DATA as error:
        if isinstance(error, InputError) and error.file:
            raise
        raise origin.error(f"{error}{context}") from None


def broken_json(error: json.JSONDecodeError) -> str:
    """The cause of a syntax error, without its position."""
    return f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"


def check_nesting(value: Any) -> None:
    """Raise a `ValueError` if arrays and objects nest past the limit."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def _spell_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, list):
        return [_spell_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {encodable(key): _spell_surrogates(item) for key, item in value.items()}
    return value

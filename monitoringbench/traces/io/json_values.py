"""The JSON values of a file, one at a time: its lines, the elements of its array, or its documents."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

import msgspec

from monitoringbench.core.errors import InputError
from monitoringbench.core.limits import MAX_JSON_BYTES, MIB
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import (
    BAD_DATA,
    SURROGATE,
    TOO_DEEP,
    TOO_LARGE,
    broken_json,
    decode_json,
    whole_number,
)
from monitoringbench.traces.io.streams import rejoined

HEAD_BYTES = MIB

_NOT_UTF8 = "Text that is not UTF-8 was read as Windows-1252"
_FILLED_LINE = re.compile(rb"\S[^\n]*")
_NEXT_TOKEN = re.compile(r"[^ \t\r\n\ufeff]")
_UNDECODED = object()


class LogLines:
    """The values of a log that its agent appends to. A broken line costs only itself.

    Attributes:
        lost: How many lines were broken, so far.
    """

    def __init__(self, values: Iterable[tuple[Any, Origin]]) -> None:
        self._values = values
        self.lost = 0

    def __iter__(self) -> Iterator[Any]:
        for value, origin in self._values:
            if isinstance(value, InputError):
                self.lost += 1
                origin.gap("broken_lines")
            else:
                yield value


def json_values(stream: IO[bytes], origin: Origin) -> Iterator[tuple[Any, Origin]]:
    """Each value of a UTF-8 stream, with its place. The value of a broken line is its `InputError`."""
    head = stream.read(HEAD_BYTES)
    if len(head) < HEAD_BYTES and (value := _try_decode(head)) is not _UNDECODED:
        _warn_if_not_utf8(head, origin)
        if isinstance(value, list):
            yield from ((item, origin.at(f"item {number}")) for number, item in enumerate(value, 1))
        else:
            yield value, origin
        return
    is_array = head.lstrip().startswith(b"[")
    if not is_array:
        head += stream.readline(MAX_JSON_BYTES + 1)
    if _holds_lines(head, is_array):
        yield from _lines(rejoined(head, stream), origin)
    else:
        scanner = _Scanner(rejoined(head, stream), origin)
        yield from scanner.elements() if is_array else scanner.documents()


def _try_decode(data: bytes) -> Any:
    try:
        return decode_json(data)
    except ValueError:
        return _UNDECODED


def _warn_if_not_utf8(data: bytes, origin: Origin) -> None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError:
        origin.warn(_NOT_UTF8, origin.file)


def _holds_lines(head: bytes, is_array: bool) -> bool:
    lines = [match[0] for match in islice(_FILLED_LINE.finditer(head), 3)]
    if is_array:
        return len(lines) > 1 and _try_decode(lines[0]) is not _UNDECODED
    # The first line may be the broken one, but a lone brace opens an indented document.
    return (
        bool(lines)
        and lines[0].strip() != b"{"
        and any(line.startswith(b"{") and _try_decode(line) is not _UNDECODED for line in lines)
    )


def _lines(stream: io.BufferedReader, origin: Origin) -> Iterator[tuple[Any, Origin]]:
    number = 0
    while line := stream.readline(MAX_JSON_BYTES + 1):
        number += 1
        line = line.removeprefix(codecs.BOM_UTF8)  # Files joined with `cat` keep theirs.
        if not line or line.isspace():
            ahead = stream.peek()  # Millions of empty lines pack into a few kilobytes.
            blank = ahead[: len(ahead) - len(ahead.lstrip())]
            number += stream.read(blank.rfind(b"\n") + 1).count(b"\n")
            continue
        here = origin.at_line(number)
        if len(line) > MAX_JSON_BYTES:
            raise here.error(TOO_LARGE)
        try:
            values = [msgspec.json.decode(line)]
        except (*BAD_DATA, RecursionError):
            values = _lenient(line, here)
        for value in values:
            yield value, here


def _lenient(line: bytes, here: Origin) -> list[Any]:
    try:
        value = decode_json(line)
    except json.JSONDecodeError as error:
        ending = "" if line.endswith(b"\n") else "; the file may have been cut off"
        return _run_together(error.doc) or [
            here.error(f"{broken_json(error)} at column {error.pos + 1}{ending}")
        ]
    except ValueError as error:
        return [here.error(error)]
    _warn_if_not_utf8(line, here)
    return [value]


def _run_together(line: str) -> list[Any]:
    """The objects of a line that holds several, as when two writers append at once; none if it is broken."""
    values, start, line = [], 0, line.strip()
    try:
        while line.startswith("{", start):
            end = json.JSONDecoder().raw_decode(line, start)[1]
            values.append(decode_json(line[start:end]))
            start = end
    except (ValueError, RecursionError):
        return []
    return values if start == len(line) else []


class _Scanner:
    """Walks JSON that is not laid out in lines, holding little more than one value at a time."""

    def __init__(self, stream: IO[bytes], origin: Origin) -> None:
        self._stream = stream
        self._origin = origin
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text = ""
        self._position = 0
        self._lines_dropped = 0

    def documents(self) -> Iterator[tuple[Any, Origin]]:
        number = 0
        while self._peek():
            number += 1
            value = self._value()
            yield value, self._origin.at(f"item {number}" if number > 1 or self._peek() else None)

    def elements(self) -> Iterator[tuple[Any, Origin]]:
        self._take("[")
        number = 0
        while self._peek() != "]":
            if number:
                self._take(",")
            number += 1
            yield self._value(), self._origin.at(f"item {number}")
        self._take("]")
        if self._peek():
            raise self._at(self._position).error("not valid JSON (more text follows the array)")

    def _at(self, position: int) -> Origin:
        return self._origin.at(f"line {self._lines_dropped + self._text.count(chr(10), 0, position) + 1}")

    def _fill(self) -> bool:
        """Read on, doubling what is held so that a large value is scanned only a few times."""
        held = len(self._text) - self._position
        if held > MAX_JSON_BYTES:
            raise self._at(self._position).error(TOO_LARGE)
        data = self._stream.read(min(max(HEAD_BYTES, held), MAX_JSON_BYTES + 1 - held))
        if data:
            self._lines_dropped += self._text.count("\n", 0, self._position)
            self._text = self._text[self._position :] + self._decoder.decode(data)
            self._position = 0
        return bool(data)

    def _peek(self) -> str:
        while not (match := _NEXT_TOKEN.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._fill():
                return ""
        self._position = match.start()
        return match[0]

    def _take(self, token: str) -> None:
        if (found := self._peek()) != token:
            cause = f"Expecting '{token}'" if found else "the array is not closed; the file may be cut off"
            raise self._at(self._position).error(f"not valid JSON ({cause})")
        self._position += 1

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = json.JSONDecoder(parse_int=whole_number).raw_decode(self._text, self._position)
                if end < len(self._text) or not self._fill():  # A number may go on in the next chunk.
                    return self._accept(value, end)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (may_go_on and self._fill()):
                    raise self._at(error.pos).error(broken_json(error)) from None
            except RecursionError:
                raise self._at(self._position).error(TOO_DEEP) from None
            except ValueError as error:
                raise self._at(self._position).error(error) from None

    def _accept(self, value: Any, end: int) -> Any:
        start, self._position = self._position, end
        if not SURROGATE.search(self._text, start, end):
            return value
        data = self._text[start:end].encode("utf-8", "surrogateescape")
        _warn_if_not_utf8(data, self._origin)
        try:
            return decode_json(data)
        except ValueError as error:
            raise self._at(start).error(error) from None

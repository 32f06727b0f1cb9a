"""Byte streams that are read once, front to back, whatever they come from."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from monitoringbench.core.encoding import detect_encoding
from monitoringbench.core.errors import InputError
from monitoringbench.core.limits import MAX_EXPANSION, MIB, max_unpacked_bytes

_CHUNK_BYTES = 1 << 16


class _Chunks(io.RawIOBase):
    def __init__(self, first: bytes, more: Callable[[], bytes]) -> None:
        self._held = memoryview(first)
        self._more = more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._held:
            self._held = memoryview(self._more())
        size = min(len(buffer), len(self._held))
        buffer[:size] = self._held[:size]
        self._held = self._held[size:]
        return size


def _stream_of(more: Callable[[], bytes], first: bytes = b"") -> io.BufferedReader:
    return io.BufferedReader(_Chunks(first, more), _CHUNK_BYTES)


def _next_chunk(stream: IO[bytes]) -> bytes:
    # `read1` hands over what a cut-off file still holds, where `read` would raise and lose it.
    chunk: bytes = getattr(stream, "read1", stream.read)(_CHUNK_BYTES)
    return chunk


def rejoined(head: bytes, rest: IO[bytes]) -> io.BufferedReader:
    """The whole stream again, after its `head` has been read."""
    return _stream_of(lambda: _next_chunk(rest), head)


def peek(stream: IO[bytes], size: int) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a stream, and the stream to read from in its place."""
    head = stream.read(size)
    if stream.seekable():
        stream.seek(0)
        return head, stream
    return head, rejoined(head, stream)


def as_utf8(head: bytes, stream: IO[bytes]) -> IO[bytes]:
    """A text stream that begins with `head`, in UTF-8 without a BOM."""
    encoding = detect_encoding(head)
    if encoding == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))
    if encoding.startswith("utf-8"):
        return stream
    text = codecs.getreader(encoding)(stream)
    return _stream_of(lambda: text.read(_CHUNK_BYTES).encode())


@contextmanager
def seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """The stream itself if it can seek, else a temporary copy."""
    if stream.seekable():
        yield stream
        return
    with tempfile.SpooledTemporaryFile(16 * MIB) as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


class Allowance:
    """How much one file on disk may still unpack to."""

    def __init__(self, file: str, packed_bytes: int) -> None:
        self._file = file
        self._left = max_unpacked_bytes(packed_bytes)

    @property
    def spent(self) -> bool:
        """Whether the limit has been passed, so that nothing more of the file should be read."""
        return self._left < 0

    def spend(self, size: int) -> None:
        """Count unpacked bytes, and refuse the file once they pass the limit."""
        self._left -= size
        if self.spent:
            cause = f"unpacks to over {MAX_EXPANSION} times its size; if you trust it, unpack it yourself"
            raise InputError(cause, self._file)


@contextmanager
def unpacking(stream: IO[bytes], allowance: Allowance) -> Iterator[IO[bytes]]:
    """A decompressor's output, counted. If it was cut off, the error waits until what it holds is read."""
    cuts: list[EOFError] = []

    def more() -> bytes:
        try:
            chunk = _next_chunk(stream)
        except EOFError as cut:
            cuts.append(cut)
            return b""
        allowance.spend(len(chunk))
        return chunk

    try:
        yield _stream_of(more)
    except InputError:
        if not cuts:
            raise
    if cuts:
        raise cuts[0]

"""ZIP files as Inspect writes them: with Zstandard members, and without a directory if cut off."""

import io
import struct
import threading
import zipfile
from collections.abc import Iterator
from typing import IO

import zstandard
from zlib_ng import zlib_ng  # Its checksum is several times as fast as zlib's.

from monitoringbench.core.limits import MAX_JSON_BYTES
from monitoringbench.traces.io.containers import is_junk, member_origin
from monitoringbench.traces.io.diagnostics import Origin
from monitoringbench.traces.io.json_text import TOO_LARGE
from monitoringbench.traces.io.streams import Allowance

_ZSTANDARD = 93
_ENCRYPTED, _SIZES_FOLLOW = 0x1, 0x8
_ZIP64_SIZE = 0xFFFFFFFF
_SIGNATURE = b"PK\x03\x04"
# Signature, flags, method, CRC, packed size, size, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")

_local = threading.local()


def open_zip(stream: IO[bytes]) -> zipfile.ZipFile | None:
    """The archive, or `None` if the directory at its end is missing or damaged."""
    try:
        return zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return None


def complete_entries(stream: IO[bytes]) -> Iterator[zipfile.ZipInfo]:
    """The members that are whole, found from the front without the directory."""
    size = stream.seek(0, io.SEEK_END)
    offset = 0
    while offset + _LOCAL_HEADER.size <= size:
        stream.seek(offset)
        header = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
        signature, flags, method, crc, packed, unpacked, name_length, extra_length = header
        name, extra = stream.read(name_length), stream.read(extra_length)
        if _ZIP64_SIZE in (packed, unpacked) and extra[:2] == b"\x01\x00" and len(extra) >= 20:
            unpacked, packed = struct.unpack_from("<QQ", extra, 4)
        end = stream.tell() + packed
        # Sizes are filled in after the data, so a member that was being written still has none.
        if signature != _SIGNATURE or flags & _SIZES_FOLLOW or not packed or end > size:
            return
        entry = zipfile.ZipInfo(name.decode("utf-8", "replace"))
        entry.header_offset, entry.flag_bits, entry.compress_type = offset, flags, method
        entry.CRC, entry.compress_size, entry.file_size = crc, packed, unpacked
        yield entry
        offset = end


def read_entry(stream: IO[bytes], entry: zipfile.ZipInfo, allowance: Allowance) -> bytes:
    """A member's content, checked against its size and checksum."""
    if entry.file_size > MAX_JSON_BYTES:
        raise ValueError(TOO_LARGE)
    allowance.spend(entry.file_size)
    size = stream.seek(0, io.SEEK_END)
    if not 0 <= entry.header_offset <= size - _LOCAL_HEADER.size - entry.compress_size:
        raise zipfile.BadZipFile("the member lies outside the archive")
    stream.seek(entry.header_offset)
    *_, name_length, extra_length = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
    stream.seek(name_length + extra_length, io.SEEK_CUR)
    data = stream.read(entry.compress_size)
    if entry.compress_type == _ZSTANDARD:
        data = _zstandard().stream_reader(data, read_across_frames=True).read(entry.file_size + 1)
    elif entry.compress_type == zipfile.ZIP_DEFLATED:
        data = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS).decompress(data, entry.file_size + 1)
    elif entry.compress_type != zipfile.ZIP_STORED:
        raise zipfile.BadZipFile(f"compression method {entry.compress_type} is not supported")
    if len(data) != entry.file_size or zlib_ng.crc32(data) != entry.CRC:
        raise zipfile.BadZipFile("the checksum does not match")
    return data


def _zstandard() -> zstandard.ZstdDecompressor:
    """One per thread: a new one for each member would spend much of its time setting up buffers."""
    if not hasattr(_local, "decompressor"):
        _local.decompressor = zstandard.ZstdDecompressor()
    decompressor: zstandard.ZstdDecompressor = _local.decompressor
    return decompressor


def zip_members(
    stream: IO[bytes], archive: zipfile.ZipFile, origin: Origin, allowance: Allowance
) -> Iterator[tuple[IO[bytes], Origin]]:
    """Each file of an archive, by name."""
    entries = {entry.filename: entry for entry in archive.infolist()}
    # A cut-off archive can end in the directory of one that it holds, which `zipfile` takes for its own.
    if entries and not any(entry.header_offset == 0 for entry in archive.infolist()):
        raise zipfile.BadZipFile("its directory is missing")
    for name, entry in sorted(entries.items()):
        if name.endswith(("/", "\\")) or is_junk(name):
            continue
        member = member_origin(origin, name)
        if entry.flag_bits & _ENCRYPTED:
            origin.diagnostics.bad(member.error("is encrypted; unpack the archive yourself"))
            continue
        try:
            if entry.compress_type == _ZSTANDARD:
                content: IO[bytes] = io.BytesIO(read_entry(stream, entry, allowance))
            else:
                allowance.spend(entry.file_size)  # `zipfile` reads no more than this.
                content = archive.open(entry)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            if allowance.spent:
                raise
            origin.diagnostics.bad(member.error(f"cannot be unpacked ({error})"))
        else:
            yield content, member

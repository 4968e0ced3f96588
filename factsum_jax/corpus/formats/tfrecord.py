"""Writes and reads TFRecord's framing: a length, the data, and a masked CRC-32C of each."""

import struct
from collections.abc import Iterator
from typing import IO

import google_crc32c

_HEADER, _FOOTER = 12, 4


def frame(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def unframe(framed: bytes) -> bytes | None:
    """Returns the record's data, or None if it is damaged."""
    data = framed[_HEADER:-_FOOTER]
    return data if frame(data) == framed else None


def read_frames(file: IO[bytes]) -> Iterator[bytes]:
    """Yields each record's data, up to the end or to one that is damaged."""
    while (header := file.read(_HEADER))[8:] == _checksum(header[:8]):
        data = unframe(header + file.read(struct.unpack("<Q", header[:8])[0] + _FOOTER))
        if data is None:
            return
        yield data


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

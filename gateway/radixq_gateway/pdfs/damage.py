"""Damage that PDFium does not report. It shows what was lost as blank."""

import re
import zlib
from collections.abc import Iterator

CHECKED_BYTES = 16 << 20  # of each stream, once it is inflated

_OBJECT = re.compile(rb"\d\sobj\b")
_ENDINGS = (b"trailer", b"startxref", b"%%EOF")
_STREAM = re.compile(rb">>\s*stream[ \t]*(?:\r\n?|\n)")
_DEFLATED = re.compile(rb"/Filter[\s\[]*/FlateDecode")


def is_truncated(data: bytes) -> bool:
    end = max(map(data.rfind, _ENDINGS))
    return end < 0 or _OBJECT.search(data, end) is not None


def has_corrupt_stream(data: bytes) -> bool:
    """For a file that is not encrypted. A stream may end early, since some writers leave it so."""
    try:
        for stream in _deflated_streams(data):
            zlib.decompressobj().decompress(stream, CHECKED_BYTES)
    except zlib.error:
        return True
    return False


def _deflated_streams(data: bytes) -> Iterator[bytes]:
    end = 0
    while stream := _STREAM.search(data, end):
        dictionary = data[end : stream.start()].rpartition(b"endobj")[2]
        if (end := data.find(b"endstream", stream.end())) < 0:
            return
        if _DEFLATED.search(dictionary):
            yield data[stream.end() : end].rstrip(b"\r\n")

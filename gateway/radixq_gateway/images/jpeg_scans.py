"""The scans of a JPEG file, which Pillow does not show. See ITU-T T.81, annex B."""

import re
from collections.abc import Iterator
from typing import NamedTuple

END_OF_IMAGE = b"\xff\xd9"

_MAX_SEGMENTS = 4096
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd7\xff])")  # not one that a scan's data may hold
_START_OF_SCAN = 0xDA
_SEGMENTS = {*range(0xC0, 0xD0), *range(0xDA, 0xDE), *range(0xE0, 0xF0), 0xFE}


class Scan(NamedTuple):
    components: bytes  # their ids
    # In a progressive file: which of a block's 64 coefficients it has, and down to which bit.
    coefficients: range
    lowest_bit: int
    end: int  # of its data, in the file


def read_scans(data: bytes) -> Iterator[Scan]:
    """Stops at the picture's end, at the file's end, or at junk."""
    marker = _MARKER.search(data, 2)
    for _ in range(_MAX_SEGMENTS):
        if not marker or (kind := ord(marker[1])) not in _SEGMENTS:
            return
        start = marker.end() + 2
        end = marker.end() + int.from_bytes(data[marker.end() : start])
        if not start <= end <= len(data):
            return
        marker = _MARKER.search(data, end)
        if kind == _START_OF_SCAN:
            header = data[start:end]
            if len(header) < 6 or len(header) != 4 + 2 * header[0]:
                return
            first, last, bits = header[-3:]
            data_end = marker.start() if marker else len(data)
            yield Scan(header[1:-3:2], range(first, last + 1), bits & 0xF, data_end)

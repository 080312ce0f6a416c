"""JSON in pieces, so that a large body is never made, nor held, all at once."""

from collections.abc import Iterator
from typing import Any

import msgspec

PIECE_BYTES = 256 << 10
_GAP = b"\0"  # which JSON cannot hold


def json_pieces(value: Any) -> Iterator[bytes]:
    """An iterator within the value becomes a list, whose items are made as they are needed."""
    lists: list[Iterator[Any]] = []

    def leave_gap(items: Iterator[Any]) -> msgspec.Raw:
        lists.append(items)
        return msgspec.Raw(_GAP)

    piece, *between = msgspec.json.encode(value, enc_hook=leave_gap).split(_GAP)
    parts, size = [piece], 0
    for items, after in zip(lists, between, strict=True):
        parts.append(b"[")
        for index, item in enumerate(items):
            if size >= PIECE_BYTES:
                yield b"".join(parts)
                parts, size = [], 0
            parts += b"," if index else b"", msgspec.json.encode(item)
            size += len(parts[-1])
        parts += b"]", after
    yield b"".join(parts)

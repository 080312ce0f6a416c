"""JSON in pieces, so that a large body is never made, nor held, all at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import msgspec

PIECE_BYTES = 256 << 10
SHORT_LIST = 16
_GAP = b"\0"  # which JSON cannot hold

Item = TypeVar("Item")


class Deferred:
    """A value that is made only when its turn comes to be written. An iterator becomes a list."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make


def lazy_map(function: Callable[[Item], Any], *parts: Sequence[Item]) -> list[Any] | Deferred:
    """A list of the function's value for each item of the `parts`. Unless they are short, each
    value is made as it is written."""
    if all(isinstance(part, list) and len(part) <= SHORT_LIST for part in parts):
        return [function(item) for part in parts for item in part]
    return Deferred(lambda: map(function, chain(*parts)))


def lazy_map_indexed(
    function: Callable[[int, Item], Any], items: Sequence[Item]
) -> list[Any] | Deferred:
    if isinstance(items, list) and len(items) <= SHORT_LIST:
        return [function(*numbered) for numbered in enumerate(items)]
    return Deferred(lambda: map(function, range(len(items)), items))


@dataclass(frozen=True, slots=True)
class Outline:
    """A value's JSON, with a gap for each `Deferred` in it."""

    json: bytes
    gaps: list[Deferred]

    @classmethod
    def of(cls, value: Any) -> "Outline":
        gaps: list[Deferred] = []

        def leave_gap(deferred: Deferred) -> msgspec.Raw:
            gaps.append(deferred)
            return msgspec.Raw(_GAP)

        return cls(msgspec.json.encode(value, enc_hook=leave_gap), gaps)

    def fragments(self) -> Iterator[bytes]:
        first, *others = self.json.split(_GAP) if self.gaps else [self.json]
        yield first
        for gap, after in zip(self.gaps, others, strict=True):
            if isinstance(value := gap.make(), Iterator):
                yield b"["
                for index, item in enumerate(value):
                    yield b"," if index else b""
                    yield from Outline.of(item).fragments()
                yield b"]"
            else:
                yield from Outline.of(value).fragments()
            yield after


def json_pieces(value: Any) -> Iterator[bytes]:
    return in_pieces(Outline.of(value).fragments())


def whole_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=_made)


def _made(deferred: Deferred) -> msgspec.Raw:
    return msgspec.Raw(b"".join(json_pieces(deferred)))


def in_pieces(fragments: Iterable[bytes]) -> Iterator[bytes]:
    """Joined, so that only the last piece has fewer than `PIECE_BYTES`. It may be empty."""
    piece = bytearray()
    for fragment in fragments:
        piece += fragment
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)

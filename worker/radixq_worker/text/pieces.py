"""Tokenising a long text piece by piece. Whole, it takes up to 300 times its size in memory.

Tokens near either end of a piece differ from those of the whole text. So pieces overlap, and are
joined at a token on which both agree.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

PIECE_LENGTH = 32 << 10
OVERLAP = 2 << 10
# In a run such as "-----", the tokens depend on where the run began. A piece that starts inside
# one is moved back until it is in step, which takes at most the length of a token.
MAX_SHIFT = 512

Encode = Callable[[str], list[int]]


class TooManyTokens(Exception):
    def __init__(self, count: int) -> None:
        self.count = count  # so far


class _Piece(NamedTuple):
    start: int
    ids: list[int]
    num_repeated: int = 0  # its first tokens, which the piece before has too


def encode_in_pieces(encode: Encode, text: str, most: float = math.inf) -> list[int]:
    """Raises `TooManyTokens` rather than go on to another piece after `most` tokens."""
    ids: list[int] = []
    interned: dict[int, int] = {}
    for piece in _pieces(encode, text, 0):
        if len(ids) > most:
            raise TooManyTokens(len(ids))
        own = piece.ids[piece.num_repeated :]
        ids += map(interned.setdefault, own, own)
    return ids


def safe_start(encode: Encode, text: str, position: int) -> int:
    """Where to cut a text's start off, so that its tokens from `position` on stay as they are."""
    start = latest = position - OVERLAP
    while start > 0 and _is_in_run(encode, text, start):
        start -= PIECE_LENGTH
    if start == latest or latest <= 0:
        return max(start, 0)
    starts = (piece.start for piece in _pieces(encode, text, max(start, 0)))
    return max(takewhile(lambda each: each <= latest, starts))


def _is_in_run(encode: Encode, text: str, start: int) -> bool:
    endings = {tuple(encode(text[start + shift : start + OVERLAP])[-4:]) for shift in range(3)}
    return len(endings) > 1


def _pieces(encode: Encode, text: str, start: int) -> Iterator[_Piece]:
    piece = _Piece(start, encode(text[start : start + PIECE_LENGTH]))
    while piece.start + PIECE_LENGTH < len(text):
        piece, following = _join(encode, text, piece)
        yield piece
        piece = following
    yield piece


def _join(encode: Encode, text: str, piece: _Piece) -> tuple[_Piece, _Piece]:
    """The piece without the tokens that its end has changed, and the next piece."""
    end = piece.start + PIECE_LENGTH
    for start in range(end - OVERLAP, end - OVERLAP - MAX_SHIFT, -1):
        overlap = encode(text[start:end])
        in_piece = _num_equal(reversed(overlap), reversed(piece.ids))
        if 2 * in_piece >= len(overlap):
            following = encode(text[start : start + PIECE_LENGTH])
            in_following = _num_equal(overlap, following)
            if (changed := len(overlap) - in_following) > in_piece:
                break
            kept = piece.ids[: len(piece.ids) - changed]
            return piece._replace(ids=kept), _Piece(start, following, in_following)
    return piece, _Piece(end, encode(text[end : end + PIECE_LENGTH]))  # they agree nowhere


def _num_equal(first: Iterable[int], second: Iterable[int]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

"""Tokenising a long text piece by piece. Whole, it takes up to 300 times its size in memory."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

PIECE_LENGTH = 64 << 10
# A tokenizer treats the start of a text specially, so a piece is encoded after this much of the
# text before it, whose tokens are then dropped.
MARGIN = 256

_WORD_END = re.compile(r"(?<=\w)\W|(?<=\S)\s")

Encode = Callable[[str], list[int]]


def encode_in_pieces(encode: Encode, text: str) -> list[int]:
    """The tokens of the whole text, unless a word or a run of spaces is longer than a piece."""
    ids: list[int] = []
    interned: dict[int, int] = {}
    margin_start = start = 0
    while start < len(text):
        next_margin_start, end = _cut(encode, text, start + PIECE_LENGTH)
        piece = encode(text[margin_start:end])[len(encode(text[margin_start:start])) :]
        ids += map(interned.setdefault, piece, piece)
        margin_start, start = next_margin_start, end
    return ids


def _cut(encode: Encode, text: str, earliest: int) -> tuple[int, int]:
    """A margin's start and end, such that the text after it does not change its tokens."""
    if earliest + MARGIN >= len(text):
        return len(text), len(text)
    for start, end in _margins(text, earliest):
        own = encode(text[start:end])
        if encode(text[start : end + MARGIN])[: len(own)] == own:
            break
    return start, end


def _margins(text: str, earliest: int) -> Iterator[tuple[int, int]]:
    """At the ends of words, where tokenizers cut too. Failing that, within one."""
    ends = (each.start() for each in _WORD_END.finditer(text, earliest, earliest + PIECE_LENGTH))
    return chain(
        ((end - MARGIN, end) for end in islice(ends, MARGIN)),
        ((earliest - MARGIN, end) for end in range(earliest, earliest + MARGIN)),
    )

"""Takes look-arounds out of a pattern, since no automaton of llguidance's can follow them."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import accumulate

_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]?|\(\?<?[=!]|.", re.DOTALL)
_OPENERS = ("(?=", "(?!", "(?<=", "(?<!")
_WORD_BOUNDARIES = (r"\b", r"\B")
_NOT_ONLY_SIGNS, _SIGN = r"(?!^[-+.]*$)", "[+-]?0*"
# Negative look-aheads that schema libraries write, and patterns that say the same.
_KNOWN = {
    _NOT_ONLY_SIGNS: r"[^-+.]",  # Pydantic's Decimal
    r"(?!\.)(?!.*\.\.)": r"^(?:[^.]+\.)*[^.]*$",  # Zod's email
}
# Pydantic's Decimal with `max_digits`. Its first option lacks a `$`, and so matches any text.
_DIGITS = re.compile(
    re.escape(f"^{_NOT_ONLY_SIGNS}{_SIGN}(?:") + r"(\\d\{0,\d+\})\|\(\?=([^()|]+)\)([^()|]+)\)"
)


def without_look_arounds(pattern: str) -> str:
    """A pattern that matches at least what this one does."""
    return "".join(p for p in _pieces(pattern) if not p.startswith(_OPENERS + _WORD_BOUNDARIES))


def split_look_aheads(pattern: str) -> list[str]:
    """Patterns that together ask for what this one does: itself, and its leading look-aheads."""
    if not pattern.startswith("^(?"):
        return [pattern]
    if decimal := _DIGITS.fullmatch(pattern):
        whole, digits, fraction = decimal.groups()
        return [f"^{_SIGN}(?:{whole}$|{fraction})", f"^{_SIGN}{digits}", _KNOWN[_NOT_ONLY_SIGNS]]
    rest, conditions = pattern[1:], []
    for known, condition in _KNOWN.items():
        if rest.startswith(known):
            rest = rest.removeprefix(known)
            conditions.append(condition)
    pieces = deque(_pieces(rest))
    while pieces and pieces[0].startswith("(?="):
        conditions.append(f"^(?:{pieces.popleft()[3:]}")
    depths = accumulate((piece == "(") - (piece == ")") for piece in pieces)
    if ("|", 0) in zip(pieces, depths, strict=True):  # they belong to the first alternative alone
        return [pattern]
    return ["^" + "".join(pieces), *conditions]


def _pieces(pattern: str) -> Iterator[str]:
    """A look-around is one piece."""
    held, depth, ends_at = list[str](), 0, None
    for piece in _PIECE.findall(pattern):
        if piece in _OPENERS and ends_at is None:
            ends_at = depth
        depth += piece.startswith("(") - (piece == ")")
        held.append(piece)
        if ends_at in (None, depth):
            yield "".join(held)
            held, ends_at = [], None
    yield "".join(held)

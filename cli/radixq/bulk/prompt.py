"""A prompt that names columns, as in `Is this review positive? {text}`."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from radixq.bulk.cells import as_text
from radixq_shared.errors import CommandError
from radixq_shared.terminal import printable

COLUMNS_SHOWN = 30

_BRACES = re.compile(r"(\{[^{}]*\})")
_BRACES_OR_ESCAPES = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")
_NOT_A_NAME = re.compile(r'[":]|^\W*$')


class Template:
    """An example of JSON needs no escapes. As in Python's `format`, doubled braces work too."""

    def __init__(self, text: str) -> None:
        # JSON can hold `}}`, but never `{{`. Every second piece is a match of the pattern.
        self._pieces = (_BRACES_OR_ESCAPES if "{{" in text else _BRACES).split(text)
        self._bound: list[str | int] = []
        self.names = [piece[1:-1] for piece in self._pieces[1::2] if len(piece) > 2]

    @property
    def columns(self) -> list[int]:
        return [piece for piece in self._bound if isinstance(piece, int)]

    def bind(self, columns: Sequence[str]) -> None:
        self._bound = [
            _bind(piece, columns) if index % 2 else piece
            for index, piece in enumerate(self._pieces)
        ]

    def fill(self, cells: Sequence[Any]) -> str:
        return "".join(
            piece if isinstance(piece, str) else _tidy(as_text(cells[piece]))
            for piece in self._bound
        )


def folded(name: str) -> str:
    """A column's name, without the differences that people don't mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(name: str, columns: Sequence[str]) -> int:
    if name in columns:
        return columns.index(name)
    matches = [index for index, column in enumerate(columns) if folded(column) == folded(name)]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"`{column[:60]}`" for column in columns[:COLUMNS_SHOWN])
    listed += ", ..." * (len(columns) > COLUMNS_SHOWN)
    problem = "has several columns like" if matches else "has no column"
    raise CommandError(printable(f"The input {problem} `{name}`. Its columns are {listed}."))


def _bind(piece: str, columns: Sequence[str]) -> str | int:
    if piece in ("{{", "}}"):
        return piece[0]
    name = piece[1:-1]
    if _NOT_A_NAME.search(name) and folded(name) not in map(folded, columns):
        return piece
    try:
        return find_column(name, columns)
    except CommandError as error:
        raise CommandError(f"{error} If the braces are only text, double them.") from None


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n"))

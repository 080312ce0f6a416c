"""A table in a grid of cells, as in CSV and Excel: below a title, perhaps, and with empty rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

from radixq.bulk.cells import as_text, is_blank
from radixq.bulk.prompt import folded
from radixq.bulk.readers.table import Say, column_names
from radixq.bulk.work import Row

SAMPLE_ROWS = 50  # in which the header is looked for
_TOTALS = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*")


class Header(NamedTuple):
    matches: int  # how many of the prompt's names it has
    number: int
    names: list[str]
    usual_width: int  # how many cells the sample's rows have filled


def find_header(
    sample: Sequence[Sequence[Any]], wanted: Sequence[str], given: int | None
) -> Header | None:
    """The row with most of the wanted names. Of equals, the first that is too wide for a title.

    A row that continues the rows above is data, even if one of its cells is a wanted name.
    """
    texts = [[as_text(cell).strip() for cell in cells] for cells in sample]
    widths = [sum(map(bool, names)) for names in texts]
    if not any(widths):
        return None
    usual, names_wanted = median_low(filter(None, widths)), set(map(folded, wanted))
    candidates, widest = [], 0
    for number, (above, width) in enumerate(pairwise([0, *widths]), start=1):
        starts_a_table = width > widest or (width == widest and (not above or usual == 1))
        widest = max(widest, width)
        if width and (number == given if given else starts_a_table):
            names = texts[number - 1]
            matches = len(names_wanted.intersection(map(folded, names)))
            candidates.append(Header(matches, number, names, usual))

    def merit(header: Header) -> tuple[int, bool]:
        return header.matches, widths[header.number - 1] > usual / 2

    return max(candidates, key=merit, default=None)


class Grid:
    noun = "rows"

    def __init__(
        self, read: Callable[[], Iterator[Sequence[Any]]], header: Header, say: Say
    ) -> None:
        self._read = read
        self._header = header
        self._say_once = cache(say)
        # A column with no name is kept only if it holds something.
        unnamed = {index for index, name in enumerate(header.names) if not name}
        for _, cells in self._records() if unnamed else ():
            unnamed -= {index for index, cell in enumerate(cells) if not is_blank(cell)}
            if not unnamed:
                break
        self._kept = [index for index in range(len(header.names)) if index not in unnamed]
        names = [header.names[index] or f"column_{index + 1}" for index in self._kept]
        self.columns = column_names(names, say)
        if header.number > 1:
            say(f"The header is row {header.number}, so the rows above it are left out.")

    def rows(self) -> Iterator[Row]:
        width, number, kept = len(self._header.names), 0, [None]
        for number, cells in self._records():
            problem = None
            if len(cells) > width and not _are_blank(extra := cells[width:]):
                problem = (
                    "The row has more cells than the header, perhaps because a text with a "
                    f"separator is not in quotes. These are left over: {[*map(as_text, extra)]}."
                )
            kept = [cells[index] if index < len(cells) else None for index in self._kept]
            yield Row(number, kept, problem)
        if _TOTALS.fullmatch(as_text(kept[0])):
            self._say_once(f"Row {number} looks like a row of totals, but is run like any other.")

    def place(self, number: int) -> str:
        return f"Row {number}"

    def _records(self) -> Iterator[tuple[int, Sequence[Any]]]:
        for number, cells in enumerate(self._read(), start=1):
            is_fence = len(cells) == 1 and _CODE_FENCE.fullmatch(as_text(cells[0]))
            if number > self._header.number and not (is_fence or _are_blank(cells)):
                yield number, cells


def _are_blank(cells: Sequence[Any]) -> bool:
    return all(map(is_blank, cells))

"""A page's words, in the lines and columns where they are printed. Only the child imports this.

PDFium's own text has one space between a table's cells, which hides the empty ones. It also joins
some rows, reverses some Arabic words, and reads 10 to the power of 6 as 106.
"""

import re
import sys
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

COLUMNS = 140  # characters across a page

_LINE_END_HYPHEN = "\x02"  # PDFium's mark, which replaces the line break too
# A word ends at that mark, and at each digit, since an exponent may follow.
_WORD = re.compile(r"(\s*)([^\s\d\x02]+[\d\x02]?|\S)")


class _Box(NamedTuple):
    """Of a character on the upright page, in shares of the page's width."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def shares_line_with(self, other: "_Box") -> bool:
        small, large = sorted((self, other), key=lambda box: box.height)
        return large.bottom <= small.bottom + small.height / 2 <= large.top

    def is_far_from(self, previous: "_Box") -> bool:
        return self.left - previous.right > max(self.height, previous.height)

    def is_exponent_of(self, base: "_Box") -> bool:
        return self.height < base.height and self.bottom > base.bottom + base.height / 4


class _Word(NamedTuple):
    space: str  # what PDFium puts before it
    text: str
    first: _Box
    last: _Box


class _Cell(NamedTuple):
    left: float
    parts: list[str]


def laid_out(characters: pdfium.PdfTextPage) -> str:
    lines = _lines(characters)
    margin = min((cells[0].left for cells in lines), default=0)
    text = "\n".join(_aligned(cells, margin) for cells in lines).replace(_LINE_END_HYPHEN, "-")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")  # pairs come in halves


def _aligned(cells: list[_Cell], margin: float) -> str:
    if len(cells) == 1:
        return "".join(cells[0].parts)
    line = ""
    for cell in cells:
        column = round(COLUMNS * min(1, max(0, cell.left - margin)))
        line = line.ljust(column) + "".join(cell.parts) + "  "
    return line.rstrip()


def _lines(characters: pdfium.PdfTextPage) -> list[list[_Cell]]:
    lines: list[list[_Cell]] = []
    previous = None
    for word in _words(characters):
        if previous is None or _starts_line(word, previous):
            lines.append([_Cell(word.first.left, [word.text])])
        elif word.space and word.first.is_far_from(previous.last):
            lines[-1].append(_Cell(word.first.left, [word.text]))
        elif not word.space and word.first.is_exponent_of(previous.last):
            lines[-1][-1].parts.append(f"^{word.text}")
        else:
            lines[-1][-1].parts.append(word.space + word.text)
        previous = word
    return lines


def _starts_line(word: _Word, previous: _Word) -> bool:
    if "\n" in word.space or previous.text.endswith(_LINE_END_HYPHEN):
        return True
    return bool(word.space) and not word.first.shares_line_with(previous.last)


def _words(characters: pdfium.PdfTextPage) -> Iterator[_Word]:
    count, handle = characters.count_chars(), characters.raw
    codes = (raw.FPDFText_GetUnicode(handle, index) for index in range(count))
    printed = "".join(chr(min(code, sys.maxunicode)) for code in codes)
    upright = _upright(characters.page)
    for found in _WORD.finditer(printed.rstrip()):
        first, last = (
            _Box(*upright.on_rect(*characters.get_charbox(index, loose=True)))
            for index in (found.start(2), found.end(2) - 1)
        )
        space, text = found.groups()
        if first.left < last.left and all(unicodedata.bidirectional(c) == "AL" for c in text):
            text = text[::-1]
        yield _Word(space, text, first, last)


def _upright(page: pdfium.PdfPage) -> pdfium.PdfMatrix:
    scale = 1 / max(page.get_width(), 1)
    return pdfium.PdfMatrix().rotate(page.get_rotation()).scale(scale, scale)

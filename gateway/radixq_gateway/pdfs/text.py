"""The text that is printed on a page, as a person would type it. Only the child imports this."""

import math
import re
import unicodedata
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import pypdfium2 as pdfium

from radixq_gateway.pdfs.layout import laid_out

MARGIN = 0.1  # of the page's width or height, on each side
ANGLE_SAMPLES = 50

# Fonts often map their glyphs to ligatures, and Chinese characters to the radicals that look alike.
_LOOKALIKES = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")
_INVISIBLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\xad\ufffe\uffff]")
# A font with no Unicode mapping gives glyph numbers or private characters. A space is usually 3.
_GLYPH_NUMBERS = re.compile("[\0\x01\x03-\x08\x0b\x0c\x0e-\x1f]")
_PRIVATE = re.compile("[\ue000-\uf8ff\ufffd]")


class PrintedText(NamedTuple):
    text: str  # empty if it is garbled
    is_garbled: bool = False
    is_only_in_margins: bool = False


def upright_text(page: pdfium.PdfPage) -> PrintedText:
    """This may turn the page, because PDFium mixes up the lines of text that runs sideways."""
    with closing(page.get_textpage()) as characters:
        if (rotation := _upright_rotation(characters)) == page.get_rotation():
            return _printed(characters)
    page.set_rotation(rotation)
    with closing(page.get_textpage()) as characters:
        return _printed(characters)


def cleaned(text: str) -> str:
    text = _LOOKALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return _INVISIBLE.sub("", "\n".join(text.splitlines())).rstrip()


def _upright_rotation(characters: pdfium.PdfTextPage) -> int:
    count = characters.count_chars()
    quarter_turns = Counter(
        round(angle / (math.pi / 2))
        for index in range(0, count, count // ANGLE_SAMPLES + 1)
        if not pdfium.raw.FPDFText_IsGenerated(characters, index)
        and (angle := pdfium.raw.FPDFText_GetCharAngle(characters, index)) >= 0
    )
    return -90 * max(quarter_turns, key=quarter_turns.__getitem__, default=0) % 360


def _printed(characters: pdfium.PdfTextPage) -> PrintedText:
    if _is_garbled(characters.get_text_bounded()):
        return PrintedText("", is_garbled=True)
    left, bottom, right, top = characters.page.get_bbox()
    across, up = MARGIN * (right - left), MARGIN * (top - bottom)
    body = characters.get_text_bounded(left + across, bottom + up, right - across, top - up)
    return PrintedText(cleaned(laid_out(characters)), is_only_in_margins=not body.strip())


def _is_garbled(text: str) -> bool:
    """Formulas and bullets put a few such characters in readable text."""
    glyph_numbers, private = len(_GLYPH_NUMBERS.findall(text)), len(_PRIVATE.findall(text))
    return glyph_numbers > len(text) / 10 or private > len(text) / 2

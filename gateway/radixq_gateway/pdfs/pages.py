"""A page's image, and whether its text can stand in for that image. Only the child imports this."""

import io
import math
from contextlib import closing
from typing import cast

import pypdfium2 as pdfium
from PIL import Image

from radixq_gateway.pdfs.annotations import annotation_lines
from radixq_gateway.pdfs.protocol import Page
from radixq_gateway.pdfs.text import upright_text

MAX_SIDE = 8192  # in pixels, for a page that is a long strip
JPEG_QUALITY = 90
# The shares of a page that its pictures cover.
SCAN_COVERAGE = 0.25
PICTURE_COVERAGE = 0.1
# A page is blank if no pixel is darker than this, at a size where small print still shows.
BLANK_LEVEL = 230
BLANK_PIXELS = 500_000


def read_page(document: pdfium.PdfDocument, index: int, pixels: int | None) -> Page:
    with closing(document[index]) as page:
        image = _jpeg(_render(page, pixels)) if pixels else None
        printed, coverage = upright_text(page), _picture_coverage(page)
        if printed.text:
            # A scanner's stamp, or a page number, does not make a scan readable.
            needs_image = printed.is_only_in_margins and coverage >= SCAN_COVERAGE
        else:
            needs_image = printed.is_garbled or not _is_blank(page)
        text = "\n".join(filter(None, [printed.text, *annotation_lines(page)]))
        return Page(text, image, needs_image, has_pictures=coverage >= PICTURE_COVERAGE)


def _render(page: pdfium.PdfPage, pixels: int) -> Image.Image:
    """Every page gets the same area, since the size that a scan claims is often wrong."""
    width, height = page.get_size()
    if not 0 < width * height < math.inf:
        raise pdfium.PdfiumError("The page has no area.")
    scale = min(math.sqrt(pixels / (width * height)), MAX_SIDE / max(width, height))
    return cast(Image.Image, page.render(scale).to_pil())


def _jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling="4:4:4")
    return file.getvalue()


def _is_blank(page: pdfium.PdfPage) -> bool:
    return not any(_render(page, BLANK_PIXELS).convert("L").histogram()[:BLANK_LEVEL])


def _picture_coverage(page: pdfium.PdfPage) -> float:
    pictures = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
    return sum(map(_area, pictures)) / max(math.prod(page.get_size()), 1e-9)


def _area(drawn: pdfium.PdfObject) -> float:
    """A picture is a unit square, scaled by its own matrix and those of the forms around it."""
    matrix = drawn.get_matrix()
    scale: float = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return scale * _area(drawn.container) if drawn.container else scale

"""A page's image, and whether its text can stand in for that image. Only the child imports this."""

import io
import math
from contextlib import closing
from typing import cast

import pypdfium2 as pdfium
from PIL import Image, ImageOps

from radixq_gateway.pdfs.annotations import annotation_lines
from radixq_gateway.pdfs.protocol import Page
from radixq_gateway.pdfs.text import MARGIN, PrintedText, upright_text

MAX_SIDE = 8192  # in pixels, for a page that is a long strip
JPEG_QUALITY = 90
# The shares of a page that its pictures cover.
FULL_COVERAGE = 0.5
SCAN_COVERAGE = 0.25
PICTURE_COVERAGE = 0.1
# Ink is any pixel that is darker than this, at a size where small print still shows.
INK_LEVEL = 230
INK_PIXELS = 500_000
DRAWING_COVERAGE = 0.01  # in ink, which is more than a header's rule takes
STAMP_LENGTH = 60  # in characters


def read_page(document: pdfium.PdfDocument, index: int, pixels: int | None) -> Page:
    with closing(document[index]) as page:
        image = _jpeg(_render(page, pixels)) if pixels else None
        printed, coverage = upright_text(page), _picture_coverage(page)
        return Page(
            "\n".join(filter(None, [printed.text, *annotation_lines(page)])),
            image,
            _needs_image(page, printed, coverage),
            has_pictures=coverage >= PICTURE_COVERAGE,
            is_mostly_picture=coverage >= FULL_COVERAGE and len(printed.text) <= STAMP_LENGTH,
        )


def _needs_image(page: pdfium.PdfPage, printed: PrintedText, coverage: float) -> bool:
    if not printed.text:
        return printed.is_garbled or _ink_coverage(page, margin=0) > 0
    # A scanner's stamp, or a page number, does not make a scan or a drawing readable.
    return printed.is_only_in_margins and (
        coverage >= SCAN_COVERAGE or _ink_coverage(page, MARGIN) >= DRAWING_COVERAGE
    )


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


def _ink_coverage(page: pdfium.PdfPage, margin: float) -> float:
    image = _render(page, INK_PIXELS).convert("L")
    across, down = int(margin * image.width), int(margin * image.height)
    levels = ImageOps.crop(image, (across, down, across, down)).histogram()
    return sum(levels[:INK_LEVEL]) / sum(levels)


def _picture_coverage(page: pdfium.PdfPage) -> float:
    pictures = page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
    return sum(map(_area, pictures)) / max(math.prod(page.get_size()), 1e-9)


def _area(drawn: pdfium.PdfObject) -> float:
    """A picture is a unit square, scaled by its own matrix and those of the forms around it."""
    matrix = drawn.get_matrix()
    scale: float = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return scale * _area(drawn.container) if drawn.container else scale

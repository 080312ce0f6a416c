"""From one request's PDFs to the text and images that its model gets."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from radixq_gateway.pdfs.process import PdfProcess
from radixq_gateway.pdfs.protocol import BadPdf, Page
from radixq_gateway.translation.draft import Audience, FileSource, ImageSource
from radixq_shared.settings import RequestLimits

PAGE_PIXELS = 2_000_000  # A4 or Letter at about 144 dpi
PAGE_TOKENS = 4096  # allowed for a page's text and its image in full detail
MAX_LISTED_PAGES = 10
PICTURE_NOTE = "[This page also has a picture, which is not shown.]"

Part = str | ImageSource


class PdfReader:
    """The limits on pages hold for all the files that it reads. Its methods raise `BadPdf`."""

    def __init__(
        self, process: PdfProcess, limits: RequestLimits, audience: Audience | None
    ) -> None:
        """With no audience, files are only checked."""
        self._process = process
        self._limits = limits
        self._audience = audience
        self._num_pages = 0

    async def read(self, data: bytes, source: FileSource) -> list[Part]:
        audience = self._audience
        if audience and audience.accepts_images:
            pixels = min(PAGE_PIXELS, self._limits.max_image_pixels // 2 + 1)  # sides round up
            pages = await self._read_pages(data, pixels)
            return _for_vision_model(pages, source, audience.context_length)
        pages = await self._read_pages(data, None)
        if audience:
            _require_text(pages, audience.model)
        return _for_text_model(pages)

    async def _read_pages(self, data: bytes, pixels: int | None) -> list[Page]:
        count = await self._process.open(data, pixels)
        self._num_pages += count
        has = f"has {count} page{'s' * (count != 1)}"
        if self._num_pages > count:
            has += f", which makes {self._num_pages} in this request"
        if pixels and self._num_pages > (limit := self._limits.max_images):
            problem = (
                f"{has}. A vision model gets an image of each page, and --max-images is {limit}. "
                "Split the file, send it to a text model, or raise the limit"
            )
            raise BadPdf(problem, "limit_exceeded")
        if self._num_pages > (limit := self._limits.max_pdf_pages):
            problem = f"{has}, and --max-pdf-pages is {limit}. Split the file, or raise the limit"
            raise BadPdf(problem, "limit_exceeded")
        pages = [await self._process.read_page(number) for number in range(1, count + 1)]
        return _with_stamped_scans(pages)


def _with_stamped_scans(pages: list[Page]) -> list[Page]:
    """A few words over a picture may be a cover. If no page has more, they are a scan's stamp."""
    if any(page.text and not page.is_mostly_picture for page in pages):
        return pages
    return [
        replace(page, needs_image=True) if page.is_mostly_picture and page.text else page
        for page in pages
    ]


def _for_vision_model(pages: Sequence[Page], source: FileSource, context_length: int) -> list[Part]:
    """A document that would overflow the context gets small images of the pages that have text."""
    is_long = source.detail == "auto" and len(pages) * PAGE_TOKENS > context_length

    def parts(page: Page) -> list[Part]:
        assert page.image
        is_low = source.detail == "low" or (is_long and not page.needs_image)
        return [ImageSource(source.param, page.image, "low" if is_low else "auto"), page.text]

    return _numbered([parts(page) for page in pages])


def _for_text_model(pages: Sequence[Page]) -> list[Part]:
    return _numbered([[page.text, PICTURE_NOTE * page.has_pictures] for page in pages])


def _require_text(pages: Sequence[Page], model: str) -> None:
    """An answer from only some of the pages would look just like an answer from all of them."""
    if unread := [number for number, page in enumerate(pages, start=1) if page.needs_image]:
        listed = ", ".join(map(str, unread[:MAX_LISTED_PAGES]))
        if len(unread) > MAX_LISTED_PAGES:
            listed += f" and {len(unread) - MAX_LISTED_PAGES} more"
        problem = (
            f"has no readable text on page{'s' * (len(unread) > 1)} {listed} of {len(pages)}, "
            f"as with a scan or a picture, and the model {model!r} does not take images. "
            "Use a vision model, add text with OCR, or leave such pages out"
        )
        raise BadPdf(problem, "unsupported_file")
    if not any(page.text for page in pages):
        raise BadPdf("is a PDF whose pages are all blank")


def _numbered(pages: Sequence[Sequence[Part]]) -> list[Part]:
    """Each page between tags, with each part on a line of its own."""
    lines: list[Part] = []
    for number, parts in enumerate(pages, start=1):
        lines += [f'<page number="{number}">', *filter(None, parts), "</page>"]
    joined: list[Part] = []
    for is_text, group in groupby(lines, key=lambda line: isinstance(line, str)):
        alike = list(group)
        joined += ["\n".join(map(str, alike))] if is_text else alike
    return joined

"""A file among a message's parts. Its content decides whether it becomes text, images or both."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import NamedTuple

from radixq_gateway.fair_budget import FairBudget
from radixq_gateway.file_contents import File, FileContents, refusal
from radixq_gateway.pdfs.markers import find_pdf
from radixq_gateway.pdfs.process import PdfProcess
from radixq_gateway.pdfs.protocol import BadPdf
from radixq_gateway.pdfs.reader import Part, PdfReader
from radixq_gateway.translation.draft import Draft, FileSource, ImageSource
from radixq_gateway.translation.limits import enforce
from radixq_gateway.translation.loader import Loaded
from radixq_shared import image_files
from radixq_shared.errors import refuse
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store

MAX_FILES = 1024  # in one request


class _Pdf(NamedTuple):
    data: bytes


class FileLoader:
    """A job gets a copy of what its files hold, so they may be deleted once it is accepted."""

    def __init__(self, limits: RequestLimits, store: Store) -> None:
        self._limits = limits
        self._contents = FileContents(limits, store)
        self._pdf_processes = FairBudget(limits.pdf_processes)

    async def load(self, sources: Sequence[FileSource], draft: Draft, tenant: str | None) -> Loaded:
        if len(sources) > MAX_FILES:
            problem = f"is one file too many. A request may have {MAX_FILES}"
            refuse(sources[MAX_FILES].param, problem, code="limit_exceeded")
        loaded = Loaded([], {})
        async with self._contents.holding(sources, tenant) as files, AsyncExitStack() as stack:
            contents = await asyncio.to_thread(self._recognise_all, sources, files)
            reader = None
            for source, file, content in zip(sources, files, contents, strict=True):
                if isinstance(content, _Pdf):
                    reader = reader or await self._start_pdf_reader(stack, draft, tenant)
                    with _blaming(source, file):
                        pages = await reader.read(content.data, source)
                    loaded.parts.append(_enclosed(pages, file.name, source))
                elif isinstance(content, str) and file.name:
                    loaded.parts.append(_enclosed([content], file.name, source))
                else:
                    loaded.parts.append([content])
        return loaded

    async def close(self) -> None:
        await self._contents.close()

    def _recognise_all(
        self, sources: Sequence[FileSource], files: Sequence[File]
    ) -> list[Part | _Pdf]:
        contents, size, num_images = [], 0, 0
        for source, file in zip(sources, files, strict=True):
            contents.append(content := _recognise(source, file))
            # A small request can name a large file many times.
            if isinstance(content, ImageSource):
                enforce(self._limits, "max_images", num_images := num_images + 1, source.param)
            else:
                enforce(self._limits, "max_body_bytes", size := size + len(file.data), source.param)
        return contents

    async def _start_pdf_reader(
        self, stack: AsyncExitStack, draft: Draft, tenant: str | None
    ) -> PdfReader:
        await stack.enter_async_context(self._pdf_processes.holding(tenant, 1))
        process = await stack.enter_async_context(PdfProcess.start(self._limits))
        return PdfReader(process, self._limits, draft.audience)


def _recognise(source: FileSource, file: File) -> Part | _Pdf:
    text = None
    if not source.must_be_image and b"\0" not in file.data:
        with suppress(UnicodeDecodeError):
            text = file.data.decode("utf-8-sig")
    if text is None and image_files.is_image(file.data):
        return ImageSource(source.param, file.data, "low" if source.detail == "low" else "auto")
    if pdf := find_pdf(file.data, is_text=text is not None):
        if source.must_be_image:
            problem = "is a PDF. Send it as a file or a document, not as an image"
            raise refusal(source, file.name, problem, "unsupported_file")
        return _Pdf(pdf)
    if source.must_be_image:
        return ImageSource(source.param, file.data)  # to be refused like any other bad image
    if _claims_pdf(source, file):
        raise refusal(source, file.name, _instead_of_pdf(file.data))
    if text is not None:
        return text
    problem = (
        f"is neither a PDF, an image ({', '.join(image_files.FORMATS)}) nor UTF-8 text. "
        "If it is a document, save it as a PDF, or as plain text in UTF-8"
    )
    raise refusal(source, file.name, problem, "unsupported_file")


def _claims_pdf(source: FileSource, file: File) -> bool:
    header = (source.data or "")[:32].lower()
    if header.startswith("data:text/"):  # some clients send a PDF's text under the PDF's name
        return False
    is_named = (file.name or "").lower().endswith(".pdf")
    return source.claims_pdf or is_named or header.startswith("data:application/pdf")


def _instead_of_pdf(data: bytes) -> str:
    """A failed download often leaves such a file, and a model would answer about it anyway."""
    if not data:
        return "is empty"
    if b"<html" in data[:1024].lower():
        return "is a web page, not a PDF. Its download may have failed"
    return "is damaged, or is not a PDF: it does not start with a header such as %PDF-1.7"


def _enclosed(parts: Sequence[Part], name: str | None, source: FileSource) -> list[Part]:
    """Users refer to a file by its name, and the tags show where their own words begin.

    The first and last parts are text.
    """
    opening, closing = ("", "") if source.is_enclosed else ("<document>\n", "\n</document>")
    label = f"<source>{name[:255]}</source>\n" if name else ""
    enclosed = [f"{opening}{label}{parts[0]}", *parts[1:]]
    return [*enclosed[:-1], f"{enclosed[-1]}{closing}"]


@contextmanager
def _blaming(source: FileSource, file: File) -> Iterator[None]:
    try:
        yield
    except BadPdf as error:
        raise refusal(source, file.name, str(error), error.code, error.status) from error

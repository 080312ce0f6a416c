"""A file among a message's parts. Its content decides whether it becomes text or an image."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from radixq_gateway.images.data_url import decode_inline
from radixq_gateway.translation.draft import Draft, FileSource, ImageSource
from radixq_gateway.translation.limits import enforce
from radixq_gateway.translation.loader import Loaded
from radixq_shared import image_files
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import is_id
from radixq_shared.image_files import BadImage
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.batch import files

MAX_FILES = 1024  # in one request


class _File(NamedTuple):
    name: str | None
    data: bytes


class FileLoader:
    """A job gets a copy of what its files hold, so they may be deleted once it is accepted."""

    def __init__(self, limits: RequestLimits, store: Store) -> None:
        self._limits = limits
        self._store = store

    async def load(self, sources: Sequence[FileSource], draft: Draft, tenant: str | None) -> Loaded:
        if len(sources) > MAX_FILES:
            problem = f"is one file too many. A request may have {MAX_FILES}"
            refuse(sources[MAX_FILES].param, problem, code="limit_exceeded")
        for source in sources:
            if bool(source.id) == (source.data is not None):
                refuse(source.param, "must have either a file's id or its data")
        uploads = await self._store.read(self._read_uploads, sources, tenant)
        return await asyncio.to_thread(self._convert_all, sources, uploads)

    async def close(self) -> None:
        pass

    def _read_uploads(
        self, connection: Connection, sources: Sequence[FileSource], tenant: str | None
    ) -> dict[str, _File]:
        uploads: dict[str, _File] = {}
        size = 0
        for source in sources:
            if not source.id or source.id in uploads:
                continue
            if not (file := is_id(source.id) and files.read(connection, source.id, tenant)):
                raise _not_stored(source.id, source.param)
            enforce(self._limits, "max_body_bytes", size := size + file.size, source.param)
            data = files.read_range(connection, file.id, 0, file.size)
            if len(data) < file.size:  # it has just been deleted
                raise _not_stored(file.id, source.param)
            uploads[file.id] = _File(file.filename, data)
        return uploads

    def _convert_all(self, sources: Sequence[FileSource], uploads: Mapping[str, _File]) -> Loaded:
        loaded, text_bytes, num_images = Loaded([], {}), 0, 0
        for source in sources:
            file = uploads[source.id] if source.id else _inline(source)
            part = _convert(source, file)
            loaded.parts.append([part])
            # A small request can name a large file many times.
            text_bytes += len(file.data) if isinstance(part, str) else 0
            num_images += isinstance(part, ImageSource)
            enforce(self._limits, "max_body_bytes", text_bytes, source.param)
            enforce(self._limits, "max_images", num_images, source.param)
        return loaded


def _inline(source: FileSource) -> _File:
    try:
        return _File(source.filename, decode_inline(source.data or ""))
    except BadImage as error:
        raise _refusal(source, source.filename, str(error)) from error


def _convert(source: FileSource, file: _File) -> str | ImageSource:
    if file.data[:1024].lstrip().startswith(b"%PDF-"):  # which can also be valid UTF-8
        problem = "is a PDF, and PDFs are not supported. Send its text, or its pages as images"
        raise _refusal(source, file.name, problem, "unsupported_file")
    if not source.must_be_image and b"\0" not in file.data:
        with suppress(UnicodeDecodeError):
            return _named(file.data.decode("utf-8-sig"), file.name, source)
    if source.must_be_image or image_files.is_image(file.data):
        return ImageSource(source.param, file.data, source.detail)
    problem = (
        f"is neither an image ({', '.join(image_files.FORMATS)}) nor UTF-8 text. "
        "If it is a document, save it as plain text in UTF-8"
    )
    raise _refusal(source, file.name, problem, "unsupported_file")


def _named(text: str, name: str | None, source: FileSource) -> str:
    """Users refer to a file by its name, and the tags show where their own words begin."""
    if not name:
        return text
    named = f"<source>{name[:255]}</source>\n{text}"
    return named if source.is_enclosed else f"<document>\n{named}\n</document>"


def _refusal(
    source: FileSource, name: str | None, problem: str, code: str = "invalid_file"
) -> RequestError:
    subject = f"The file {name[:255]!r}" if name else "The file"
    return RequestError(f"{subject} ({source.param}) {problem}.", code=code, param=source.param)


def _not_stored(file_id: str, param: str) -> RequestError:
    """Another tenant's id gets the same answer as one that never existed."""
    message = f"The file {file_id[:100]!r} ({param}) is not stored."
    return RequestError(message, code="not_found", status=404, param=param)

"""The bytes of a message's files, which are inline, uploaded or at a URL."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from sqlalchemy import Connection

from radixq_gateway.fair_budget import FairBudget
from radixq_gateway.images.data_url import decode_inline
from radixq_gateway.images.fetch import Fetcher
from radixq_gateway.outbound import Outbound
from radixq_gateway.translation.draft import FileSource
from radixq_gateway.translation.limits import enforce
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import is_id
from radixq_shared.image_files import BadImage
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.batch import files

LARGEST_REQUESTS_AT_ONCE = 8  # whose uploads and downloads are in memory. One tenant gets half.


class File(NamedTuple):
    name: str | None
    data: bytes


class FileContents:
    def __init__(self, limits: RequestLimits, store: Store) -> None:
        self._limits = limits
        self._store = store
        self._outbound = Outbound.within(limits)
        self._fetcher = Fetcher(
            self._outbound,
            limits.max_body_bytes,
            limits.fetch_timeout,
            accept="*/*",
            size_flag="--max-body-bytes",
        )
        self._memory = FairBudget(LARGEST_REQUESTS_AT_ONCE * limits.max_body_bytes)

    @asynccontextmanager
    async def holding(
        self, sources: Sequence[FileSource], tenant: str | None
    ) -> AsyncIterator[list[File]]:
        """Each source's file. A small request can name large files, so it first waits for room.

        Inline files need none, since they count as part of the body.
        """
        for source in sources:
            if bool(source.id) + (source.data is not None) + (source.url is not None) != 1:
                refuse(source.param, "must have either a file's id or its data")
        size = await self._store.read(self._size_of_uploads, sources, tenant)
        has_urls = any(source.url is not None for source in sources)
        async with AsyncExitStack() as stack:
            if room := self._limits.max_body_bytes if has_urls else size:
                await stack.enter_async_context(self._memory.holding(tenant, room))
            uploads = await self._store.read(_read_uploads, sources, tenant)
            downloads = await self._download(sources, size)
            yield await asyncio.to_thread(lambda: [_file(s, uploads, downloads) for s in sources])

    async def close(self) -> None:
        await self._outbound.close()

    def _size_of_uploads(
        self, connection: Connection, sources: Sequence[FileSource], tenant: str | None
    ) -> int:
        size = 0
        for file_id, param in _uploads(sources).items():
            size += _find(connection, file_id, param, tenant).size
            enforce(self._limits, "max_body_bytes", size, param)
        return size

    async def _download(self, sources: Sequence[FileSource], size: int) -> dict[str, bytes]:
        """`size` is that of the request's uploads."""
        downloads: dict[str, bytes] = {}
        for source in sources:
            if source.url is None or source.url in downloads:
                continue
            try:
                data = downloads[source.url] = await self._fetcher.fetch(source.url.strip())
            except BadImage as error:
                raise refusal(source, source.filename, str(error)) from error
            enforce(self._limits, "max_body_bytes", size := size + len(data), source.param)
        return downloads


def refusal(
    source: FileSource,
    name: str | None,
    problem: str,
    code: str = "invalid_file",
    status: int = 400,
) -> RequestError:
    subject = f"The file {name[:255]!r}" if name else "The file"
    message = f"{subject} ({source.param}) {problem}."
    return RequestError(message, code=code, status=status, param=source.param)


def _file(source: FileSource, uploads: Mapping[str, File], downloads: Mapping[str, bytes]) -> File:
    if source.id:
        return uploads[source.id]
    if source.url is not None:
        return File(source.filename, downloads[source.url])
    try:
        return File(source.filename, decode_inline(source.data or ""))
    except BadImage as error:
        raise refusal(source, source.filename, str(error)) from error


def _uploads(sources: Sequence[FileSource]) -> dict[str, str]:
    """Each id once, with the first place where the request has it."""
    params: dict[str, str] = {}
    for source in sources:
        if source.id:
            params.setdefault(source.id, source.param)
    return params


def _read_uploads(
    connection: Connection, sources: Sequence[FileSource], tenant: str | None
) -> dict[str, File]:
    uploads = {}
    for file_id, param in _uploads(sources).items():
        file = _find(connection, file_id, param, tenant)
        data = files.read_range(connection, file.id, 0, file.size)
        if len(data) < file.size:  # it has just been deleted
            raise _not_stored(file_id, param)
        uploads[file_id] = File(file.filename, data)
    return uploads


def _find(connection: Connection, file_id: str, param: str, tenant: str | None) -> files.File:
    if not (file := is_id(file_id) and files.read(connection, file_id, tenant)):
        raise _not_stored(file_id, param)
    return file


def _not_stored(file_id: str, param: str) -> RequestError:
    """Another tenant's id gets the same answer as one that never existed."""
    message = f"The file {file_id[:100]!r} ({param}) is not stored."
    return RequestError(message, code="not_found", status=404, param=param)

"""Fetches and checks a request's images, so that a bad one is refused before there is a job."""

import asyncio
import hashlib
import math
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from radixq_gateway.fair_budget import FairBudget
from radixq_gateway.images.data_url import decode_image
from radixq_gateway.images.fetch import Fetcher, too_many_bytes
from radixq_gateway.images.jpeg import checked_jpeg, count_pixels, is_jpeg
from radixq_gateway.images.pages import extract_page, find_pages
from radixq_gateway.outbound import Outbound
from radixq_gateway.translation.draft import ChatDraft, Draft, ImageSource
from radixq_gateway.translation.limits import enforce
from radixq_gateway.translation.loader import Loaded
from radixq_shared import image_files
from radixq_shared.errors import RequestError
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.image_files import BadImage
from radixq_shared.jobs import ImageRef
from radixq_shared.settings import RequestLimits

IMAGES_AT_ONCE = 4  # of one request, which bounds what it can make us download
LARGEST_IMAGES_AT_ONCE = 2.5  # that are decoded, of --max-image-pixels. One tenant gets one.
_HTTP_URL = re.compile(r"\s*https?:", re.IGNORECASE)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Received:
    """A file as the client sent it. Only its headers have been read."""

    tenant: str | None
    number: int
    source: ImageSource
    data: bytes
    sha256: str
    page_frames: list[int]  # empty if it is one picture
    pixels: int  # the most that decoding it takes at once

    @property
    def num_images(self) -> int:
        return len(self.page_frames) or 1


class _Files(dict[str, bytes]):
    """One request's files by SHA-256, which together may be as large as a body."""

    def __init__(self, limits: RequestLimits, param: str) -> None:
        self._limits = limits
        self._param = param

    def add(self, sha256: str, data: bytes) -> bytes:
        """The one copy that is kept of these bytes."""
        data = self.setdefault(sha256, data)
        enforce(self._limits, "max_body_bytes", sum(map(len, self.values())), self._param)
        return data


class ImageLoader:
    def __init__(self, limits: RequestLimits) -> None:
        self._limits = limits
        image_files.limit_pixels(limits.max_image_pixels)
        self._outbound = Outbound.within(limits)
        self._fetcher = Fetcher(self._outbound, limits.max_image_bytes, limits.fetch_timeout)
        self._pool = FairExecutor(min(os.cpu_count() or 1, 4), "images")
        self._pixels = FairBudget(int(LARGEST_IMAGES_AT_ONCE * limits.max_image_pixels))

    async def load(
        self, sources: Sequence[ImageSource], draft: Draft, tenant: str | None
    ) -> Loaded:
        """A source becomes one image, or an image for each of its pages."""
        param = sources[0].param.partition("[")[0]
        enforce(self._limits, "max_images", len(sources), param)
        sent, stored = _Files(self._limits, param), _Files(self._limits, param)
        received = await _each(
            lambda numbered: self._receive(tenant, *numbered, sent),
            list(enumerate(sources, start=1)),
        )
        self._check_room_for_pages(draft, received)

        distinct = {file.sha256: file for file in reversed(received)}
        files = sorted(distinct.values(), key=lambda file: file.number)
        keys = await _each(lambda file: self._store(file, stored), files)
        pages = {file.sha256: its_keys for file, its_keys in zip(files, keys, strict=True)}
        return Loaded(
            [
                [ImageRef(key, file.source.detail) for key in pages[file.sha256]]
                for file in received
            ],
            dict(stored),
        )

    async def close(self) -> None:
        await self._outbound.close()
        self._pool.close()

    async def _receive(
        self, tenant: str | None, number: int, source: ImageSource, sent: _Files
    ) -> _Received:
        file = source.url
        with _blaming(number, source):
            if isinstance(file, str) and _HTTP_URL.match(file):
                file = await self._fetcher.fetch(file.strip())
            data, sha256, frames, pixels = await self._pool.run(tenant, self._inspect, file)
        return _Received(tenant, number, source, sent.add(sha256, data), sha256, frames, pixels)

    def _inspect(self, file: str | bytes) -> tuple[bytes, str, list[int], int]:
        data = decode_image(file) if isinstance(file, str) else file
        if len(data) > self._limits.max_image_bytes:
            raise too_many_bytes(self._limits.max_image_bytes)
        limit = self._limits.max_image_pixels
        if is_jpeg(data):
            frames, pixels = [], count_pixels(data)
        else:
            frames = find_pages(data, limit)
            pixels = limit if frames else math.prod(image_files.shown_size(data))
        return data, hashlib.sha256(data).hexdigest(), frames, min(pixels, limit)

    def _check_room_for_pages(self, draft: Draft, received: list[_Received]) -> None:
        longest = max(received, key=lambda file: file.num_images)
        total, limit = sum(file.num_images for file in received), self._limits.max_images
        has_pages = f"has {longest.num_images} pages"
        if total > limit:
            problem = f"{has_pages}, which makes {total} images, and --max-images is {limit}"
            raise _refusal(longest.number, longest.source, problem, "limit_exceeded")
        if longest.num_images > 1 and not all(isinstance(p, ChatDraft) for p in draft.prompts):
            problem = (
                f"{has_pages}, and a raw prompt has one place for each file. "
                "Send each page as an image of its own, or send the file in a chat message"
            )
            raise _refusal(longest.number, longest.source, problem)

    async def _store(self, file: _Received, stored: _Files) -> list[str]:
        """Decodes the file, and gives the SHA-256 of each image that it becomes."""
        if not file.page_frames:
            with _blaming(file.number, file.source):
                sha256, data = await self._decoding(file, partial(self._check, file))
            stored.add(sha256, data)
            return [sha256]
        keys = []
        for number, frame in enumerate(file.page_frames, start=1):
            with _blaming(file.number, file.source, f"has a page, number {number}, that "):
                sha256, page = await self._decoding(file, partial(self._extract, file.data, frame))
            stored.add(sha256, page)
            keys.append(sha256)
        return keys

    def _check(self, file: _Received) -> tuple[str, bytes]:
        if not is_jpeg(file.data):
            image_files.check(file.data)
        elif (data := checked_jpeg(file.data, self._limits.max_image_pixels)) is not file.data:
            return hashlib.sha256(data).hexdigest(), data
        return file.sha256, file.data

    def _extract(self, data: bytes, frame: int) -> tuple[str, bytes]:
        page = extract_page(data, frame)
        if len(page) > self._limits.max_image_bytes:
            raise too_many_bytes(self._limits.max_image_bytes)
        return hashlib.sha256(page).hexdigest(), page

    async def _decoding(self, file: _Received, decode: Callable[[], Result]) -> Result:
        async with self._pixels.holding(file.tenant, file.pixels):
            decoding = self._pool.submit(file.tenant, decode)
            try:
                return await asyncio.wrap_future(decoding)
            except asyncio.CancelledError:
                if not decoding.cancel():  # a thread cannot be stopped, and still has the pixels
                    with suppress(Exception):
                        await asyncio.wrap_future(decoding)
                raise


async def _each(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item]) -> list[Result]:
    """Works on a few items at once, and stops at the first failure."""
    turn = asyncio.Semaphore(IMAGES_AT_ONCE)

    async def in_turn(item: Item) -> Result:
        async with turn:
            return await work(item)

    tasks = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@contextmanager
def _blaming(number: int, source: ImageSource, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except BadImage as error:
        raise _refusal(number, source, f"{prefix}{error}") from error


def _refusal(
    number: int, source: ImageSource, problem: str, code: str = "invalid_image"
) -> RequestError:
    message = f"Image {number} ({source.param}) {problem}."
    return RequestError(message, code=code, param=source.param)

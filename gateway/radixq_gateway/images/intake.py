"""Fetches and checks a request's images, so that a bad one is refused before there is a job."""

import asyncio
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from radixq_gateway.dialects.base import ImageSource
from radixq_gateway.dialects.parsing import enforce
from radixq_gateway.images.data_url import decode_data_url
from radixq_gateway.images.fetch import Fetcher, too_many_bytes
from radixq_gateway.outbound import Outbound
from radixq_shared import pictures
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ImageRef
from radixq_shared.pictures import BadPicture
from radixq_shared.settings import Intake

IMAGES_AT_ONCE = 4  # of one request, which bounds what it can make us download


class ImageIntake:
    def __init__(self, limits: Intake) -> None:
        self._limits = limits
        pictures.limit_pixels(limits.max_image_pixels)
        self._outbound = Outbound.within(limits)
        self._fetcher = Fetcher(self._outbound, limits.max_image_bytes, limits.fetch_timeout)
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "images")

    async def take(self, sources: list[ImageSource]) -> tuple[list[ImageRef], dict[str, bytes]]:
        """A reference for each source, and the files that they refer to."""
        if not sources:
            return [], {}
        param = sources[0].param.partition("[")[0]
        enforce(self._limits, "max_images", len(sources), param)
        files: dict[str, bytes] = {}
        turn = asyncio.Semaphore(IMAGES_AT_ONCE)

        async def take_one(number: int, source: ImageSource) -> ImageRef:
            async with turn:
                key, data = await self._take(number, source)
            files[key] = data
            enforce(self._limits, "max_body_bytes", sum(map(len, files.values())), param)
            return ImageRef(key, source.detail)

        tasks = [asyncio.create_task(take_one(*each)) for each in enumerate(sources, start=1)]
        try:
            return await asyncio.gather(*tasks), files
        finally:
            for task in tasks:
                task.cancel()

    async def close(self) -> None:
        await self._outbound.close()
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def _take(self, number: int, source: ImageSource) -> tuple[str, bytes]:
        loop, url = asyncio.get_running_loop(), source.url.strip()
        try:
            file = url if url[:5].lower() == "data:" else await self._fetcher.fetch(url)
            return await loop.run_in_executor(self._pool, self._check, file)
        except BadPicture as error:
            message = f"Image {number} ({source.param}) {error}."
            raise RequestError(message, code="invalid_image", param=source.param) from error

    def _check(self, file: str | bytes) -> tuple[str, bytes]:
        data = decode_data_url(file) if isinstance(file, str) else file
        if len(data) > self._limits.max_image_bytes:
            raise too_many_bytes(self._limits.max_image_bytes)
        pictures.check(data)
        return hashlib.sha256(data).hexdigest(), data

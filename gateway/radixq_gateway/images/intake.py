"""Fetches and checks a request's images, so that a bad one is refused before there is a job."""

import asyncio
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from radixq_gateway.dialects.base import ImageSource
from radixq_gateway.images.data_url import decode_data_url
from radixq_gateway.images.fetch import Fetcher, is_public
from radixq_shared import pictures
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ImageRef
from radixq_shared.pictures import BadPicture
from radixq_shared.settings import GatewaySettings


class ImageIntake:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        pictures.limit_pixels(settings.max_image_pixels)
        allowed = (lambda _: True) if settings.allow_private_urls else is_public
        self._fetcher = Fetcher(settings.max_image_bytes, allowed)
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "images")

    async def take(self, sources: list[ImageSource]) -> tuple[list[ImageRef], dict[str, bytes]]:
        """A reference for each source, and the files that they refer to."""
        if len(sources) > self._settings.max_images:
            raise RequestError(
                f"The request has {len(sources)} images, and the limit is "
                f"{self._settings.max_images}.",
                code="too_many_images",
                param="messages",
            )
        tasks = [asyncio.create_task(self._take(n, s)) for n, s in enumerate(sources, start=1)]
        try:
            files = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        if sum(len(data) for _, data in files) > self._settings.max_body_bytes:
            message = (
                f"The images exceed the limit of {self._settings.max_body_bytes} bytes in all."
            )
            raise RequestError(message, code="body_too_large", status=413, param="messages")
        references = [ImageRef(key, s.detail) for (key, _), s in zip(files, sources, strict=True)]
        return references, dict(files)

    async def close(self) -> None:
        await self._fetcher.close()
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
        if len(data) > self._settings.max_image_bytes:
            raise BadPicture(f"is larger than the limit of {self._settings.max_image_bytes} bytes")
        pictures.check(data)
        return hashlib.sha256(data).hexdigest(), data

"""Downloading an image or another file, within limits of size and time."""

import asyncio

import httpx2

from radixq_gateway.outbound import Outbound, Unreachable
from radixq_shared.image_files import BadImage

MAX_REDIRECTS = 5
_IMAGE_SIZE_FLAG = "--max-image-bytes"


class Fetcher:
    def __init__(
        self,
        outbound: Outbound,
        max_bytes: int,
        timeout: float,
        accept: str = "image/*, */*",
        size_flag: str = _IMAGE_SIZE_FLAG,
    ) -> None:
        self._outbound = outbound
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._accept = accept
        self._size_flag = size_flag

    async def fetch(self, url: str) -> bytes:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._follow(url)
        except TimeoutError:
            raise BadImage(
                f"did not download within {self._timeout:g} s (--fetch-timeout)"
            ) from None
        except Unreachable as error:
            raise BadImage(f"could not be downloaded: {error}") from error

    async def _follow(self, url: str) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            async with self._outbound.request("GET", url, {"Accept": self._accept}) as response:
                if not response.has_redirect_location:
                    return await self._read(response)
                url = str(httpx2.URL(url).join(response.headers["location"]))
        raise BadImage(f"is behind more than {MAX_REDIRECTS} redirects")

    async def _read(self, response: httpx2.Response) -> bytes:
        if response.status_code != 200:
            raise BadImage(f"could not be downloaded: the server answered {response.status_code}")
        too_large = too_many_bytes(self._max_bytes, self._size_flag)
        if int(response.headers.get("content-length", 0)) > self._max_bytes:
            raise too_large
        data = bytearray()
        async for piece in response.aiter_raw():  # no compression was offered, so none can expand
            data += piece
            if len(data) > self._max_bytes:
                raise too_large
        return bytes(data)


def too_many_bytes(limit: int, flag: str = _IMAGE_SIZE_FLAG) -> BadImage:
    return BadImage(f"is larger than the limit of {limit} bytes ({flag})")

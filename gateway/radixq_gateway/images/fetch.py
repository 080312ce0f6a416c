"""Downloading from a URL that a client chose, which must not become a way into our network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from ipaddress import IPv4Address, IPv6Address, ip_address

import httpx2

from radixq_shared.errors import first_line
from radixq_shared.pictures import BadPicture

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[Address]]]

TIMEOUT_SECONDS = 20
MAX_REDIRECTS = 5


async def resolve(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(entry[4][0]) for entry in found]


def is_public(address: Address) -> bool:
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global and not address.is_multicast and not address.is_reserved


class Fetcher:
    """Connects to the very address that it checked, so a name cannot change in between."""

    def __init__(
        self, max_bytes: int, is_allowed: Callable[[Address], bool], resolver: Resolver = resolve
    ) -> None:
        self._max_bytes = max_bytes
        self._is_allowed = is_allowed
        self._resolve = resolver
        # A bare transport has no cookies and no proxies. Connections are not reused either, since
        # one is known by its address and was verified for only one name.
        self._transport = httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        )

    async def fetch(self, url: str) -> bytes:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._follow(httpx2.URL(url))
        except TimeoutError:
            raise BadPicture(f"did not download within {TIMEOUT_SECONDS} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError) as error:
            raise BadPicture(f"could not be downloaded: {first_line(error)}") from error

    async def close(self) -> None:
        await self._transport.aclose()

    async def _follow(self, url: httpx2.URL) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._get(url)
            try:
                if not response.has_redirect_location:
                    return await self._read(response)
                url = url.join(response.headers["location"])
            finally:
                await response.aclose()
        raise BadPicture(f"is behind more than {MAX_REDIRECTS} redirects")

    async def _get(self, url: httpx2.URL) -> httpx2.Response:
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise BadPicture("must be a data URL or an http(s) URL")
        host = url.raw_host.decode()
        addresses = await self._resolve(host)
        if not all(map(self._is_allowed, addresses)):
            raise BadPicture("is at a private address, which needs --allow-private-urls")
        headers = {"Host": url.netloc.decode(), "Accept": "image/*, */*", "User-Agent": "radixq"}

        async def get(address: Address) -> httpx2.Response:
            pinned = url.copy_with(host=str(address))
            extensions = {"sni_hostname": host, "timeout": {"connect": 5}}
            request = httpx2.Request("GET", pinned, headers=headers, extensions=extensions)
            return await self._transport.handle_async_request(request)

        for address in addresses[:-1]:
            try:
                return await get(address)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await get(addresses[-1])

    async def _read(self, response: httpx2.Response) -> bytes:
        if response.status_code != 200:
            raise BadPicture(f"could not be downloaded: the server answered {response.status_code}")
        data = bytearray()
        async for piece in response.aiter_raw():  # no compression was offered, so none can expand
            data += piece
            if len(data) > self._max_bytes:
                raise BadPicture(f"is larger than the limit of {self._max_bytes} bytes")
        return bytes(data)

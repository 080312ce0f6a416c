"""Requests to URLs that clients chose, which must not become a way into our network."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

import httpx2

from radixq_shared.errors import first_line
from radixq_shared.settings import RequestLimits

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[Address]]]

CONNECT_SECONDS = 5
_NAT64 = ip_network("64:ff9b::/96")
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError)


class Unreachable(Exception):
    """The message says why, and never quotes the URL, which may hold a secret."""


async def resolve(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(entry[4][0]) for entry in found]


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved


class Outbound:
    """Connects to the very address that it checked, so a name cannot change in between."""

    def __init__(self, is_allowed: Callable[[Address], bool], resolver: Resolver = resolve) -> None:
        self._is_allowed = is_allowed
        self._resolve = resolver
        # A bare transport has no cookies and no proxies. Connections are not reused either, since
        # one is known by its address and was verified for only one name.
        self._transport = httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        )

    @classmethod
    def within(cls, limits: RequestLimits) -> Self:
        return cls((lambda _: True) if limits.allow_private_urls else is_public)

    async def check(self, url: str) -> tuple[httpx2.URL, list[Address]]:
        """Raise `Unreachable` unless a request may go there."""
        try:
            parsed = httpx2.URL(url)
            if parsed.scheme not in ("http", "https") or not parsed.host:
                raise Unreachable("it is not an http(s) URL")
            if not 0 <= (parsed.port or 0) <= 65535:
                raise Unreachable("its port is out of range")
            addresses = await self._resolve(parsed.raw_host.decode())
        except (httpx2.InvalidURL, ValueError):
            raise Unreachable("it is not a valid URL") from None
        except OSError:
            raise Unreachable("its host is not known") from None
        if not all(map(self._is_allowed, addresses)):
            raise Unreachable("it is at a private address, which needs --allow-private-urls")
        return parsed, addresses

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """One request, whose redirect is not followed. The caller limits the time."""
        parsed, addresses = await self.check(url)
        headers = {"Host": parsed.netloc.decode(), "User-Agent": "radixq", **headers}
        extensions = {
            "sni_hostname": parsed.raw_host.decode(),
            "timeout": {"connect": CONNECT_SECONDS},
        }
        try:
            for remaining, address in zip(reversed(range(len(addresses))), addresses, strict=True):
                pinned = parsed.copy_with(host=str(address))
                request = httpx2.Request(
                    method, pinned, headers=headers, content=body, extensions=extensions
                )
                try:
                    response = await self._transport.handle_async_request(request)
                    break
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    if not remaining:
                        raise
            async with aclosing(response):
                yield response
        except _FAILURES as error:
            raise Unreachable(first_line(error)) from error

    async def close(self) -> None:
        await self._transport.aclose()

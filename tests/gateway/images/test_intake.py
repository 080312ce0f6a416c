"""Data URLs, request bodies, and fetching. Only this module's own loopback server is contacted."""

import asyncio
import base64
from ipaddress import ip_address
from urllib.parse import quote_from_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radixq_gateway.images.data_url import decode_inline
from radixq_gateway.images.fetch import Fetcher
from radixq_gateway.outbound import Outbound, is_public
from radixq_gateway.translation.parsing import parse_json
from radixq_shared.image_files import BadImage
from radixq_shared.settings import RequestLimits

OURS, OTHER = ip_address("127.0.0.1"), ip_address("127.0.0.2")


@settings(derandomize=True)
@given(st.binary(max_size=200))
def test_every_spelling_of_a_data_url(data):
    plain = base64.b64encode(data).decode()
    wrapped, url_safe = base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode()
    for payload in (plain, plain.rstrip("="), wrapped, url_safe, plain.replace("=", "%3D")):
        assert decode_inline(f"data:text/plain;BASE64,{payload}") == data
        assert decode_inline(f"image/png;base64,{payload}") == decode_inline(payload) == data
    assert decode_inline(f"data:,{quote_from_bytes(data)}") == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(encoding):
    body = '{"a": "é \\ud83d\\ude00", "\\udc00": "\\ud83d!"}'.encode(encoding)
    assert parse_json(body, RequestLimits()) == {"a": "é 😀", "\ufffd": "\ufffd!"}


def test_which_addresses_are_public():
    private = "127.0.0.1 10.0.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1"
    assert not any(
        is_public(ip_address(a))
        for a in [
            *private.split(),
            "::ffff:127.0.0.1",
            "64:ff9b::10.0.0.1",
            "2002:a00:1::",
            "fec0::1",
            "fd00::1",
        ]
    )
    assert all(is_public(ip_address(a)) for a in ("93.184.216.34", "2606:2800:220:1::1"))


@pytest.fixture
async def site():
    """A server's port, and the requests that it has had."""
    requests = []

    async def answer(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        path = requests[-1].split()[1]
        if path.startswith("/to/"):
            location = f"http://{path.removeprefix('/to/')}:{port}/file"
            writer.write(f"HTTP/1.1 302 Found\r\nLocation: {location}\r\n\r\n".encode())
        elif path == "/loop":
            writer.write(b"HTTP/1.1 302 Found\r\nLocation: /loop\r\n\r\n")
        elif path == "/slow":
            await reader.read()
        else:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + b"x" * (101 if path == "/large" else 100))
        writer.close()

    async with await asyncio.start_server(answer, str(OURS), 0) as server:
        port = server.sockets[0].getsockname()[1]
        yield port, requests


def fetcher(is_allowed=lambda address: address == OURS):
    async def resolve(host):
        return {"ours.test": [OURS], "other.test": [OTHER], "both.test": [OURS, OTHER]}[host]

    return Fetcher(Outbound(is_allowed, resolve), max_bytes=100, timeout=2)


async def test_a_download_goes_to_the_checked_address_under_its_name(site):
    port, requests = site
    assert await fetcher().fetch(f"http://ours.test:{port}/to/ours.test") == b"x" * 100
    assert [f"Host: ours.test:{port}" in request for request in requests] == [True, True]


@pytest.mark.parametrize(
    ("url", "why", "contacts"),
    [
        ("http://ours.test:{}/to/other.test", "private address", 1),
        ("http://both.test:{}/file", "private address", 0),
        ("http://ours.test:{}/large", "larger than", 1),
        ("http://ours.test:{}/loop", "redirects", 6),
        ("http://ours.test:{}/slow", "within", 1),
        ("ftp://ours.test:{}/file", "http", 0),
    ],
)
async def test_refusals(site, url, why, contacts):
    with pytest.raises(BadImage, match=why):
        await fetcher().fetch(url.format(site[0]))
    assert len(site[1]) == contacts


async def test_loopback_is_refused_by_default(site):
    with pytest.raises(BadImage, match="--allow-private-urls"):
        await fetcher(is_public).fetch(f"http://ours.test:{site[0]}/file")
    assert not site[1]

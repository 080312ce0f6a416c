"""Who gets in while no key exists, and after the first is made."""

import socket

import httpx2
import pytest

from radixq_gateway.app import create_app
from radixq_gateway.gateway import Gateway
from radixq_gateway.server import require_protection
from radixq_shared.broker import MemoryBroker
from radixq_shared.errors import CommandError
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.tenants import keys
from tests.support.listening import listening


@pytest.fixture
async def gateway(store, request):
    settings = GatewaySettings(allow_open_access=getattr(request, "param", False))
    limits = RequestLimits(max_file_bytes=10, max_body_bytes=100)
    async with Gateway.open(settings, limits, store, MemoryBroker(), may_be_open=True) as gateway:
        yield gateway


@pytest.fixture
async def http(gateway):
    transport = httpx2.ASGITransport(create_app(gateway))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost:8000") as http:
        yield http


async def status(http, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return (await http.get("/v1/models", headers=headers)).status_code


async def test_pages_of_other_sites_are_refused(http):
    for host in ("localhost", "127.0.0.1:8000", "[::1]:8000", "radixq.localhost"):
        assert await status(http, host=host, origin=f"http://{host}") == 200
    assert await status(http, sec_fetch_site="none", authorization="Bearer anything") == 200
    for origin in ("https://site.test", "null", "http://localhost:3000"):
        assert await status(http, origin=origin) == 403
    assert await status(http, sec_fetch_site="cross-site") == 403
    for rebound in ("site.test:8000", "localhost.site.test"):
        assert await status(http, host=rebound) == 403


@pytest.mark.parametrize("gateway", [True], indirect=True)
async def test_open_access_allows_other_names_but_not_other_origins(http):
    assert await status(http, host="gateway.test") == 200
    assert await status(http, host="gateway.test", origin="https://site.test") == 403


async def test_the_first_key_closes_it_for_good(db, gateway, http):
    key = db(keys.create, "first", False, keys.Quota())
    assert await status(http, authorization=f"bearer  {key}", host="gateway.test") == 200
    assert await status(http) == 401
    db(keys.revoke, "first")
    await gateway.keyring.refresh()
    assert [await status(http, authorization=f"Bearer {key}"), await status(http)] == [401, 401]
    new = db(keys.create, "first", False, keys.Quota())
    assert [await status(http, authorization=f"Bearer {k}") for k in (key, new)] == [401, 200]


async def test_sizes_hold_whether_or_not_they_are_declared(http):
    async def endless():
        while True:
            yield b" " * 1000

    form = {"content-type": "multipart/form-data; boundary=b"}

    async def endless_file():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        async for piece in endless():
            yield piece

    for response, flag in (
        (await http.post("/v1/responses", content=endless()), "--max-body-bytes"),
        (await http.post("/v1/files", content=endless_file(), headers=form), "--max-file-bytes"),
    ):
        assert (response.status_code, flag in response.text) == (413, True)
    for size, expected in ((10, 200), (11, 400)):
        upload = await http.post(
            "/v1/files", files={"file": b"x" * size}, data={"purpose": "batch"}
        )
        assert upload.status_code == expected


async def test_only_a_key_lets_it_listen_beyond_loopback(db, store):
    with socket.socket() as everywhere:  # it is never made to listen
        everywhere.bind(("0.0.0.0", 0))
        with pytest.raises(CommandError, match="radixq keys create"):
            await require_protection(everywhere, GatewaySettings(), store)
        await require_protection(everywhere, GatewaySettings(allow_open_access=True), store)
        await require_protection(everywhere, GatewaySettings(api_key="secret"), store)
        await require_protection(everywhere, GatewaySettings(require_key=True), store)
        db(keys.create, "first", False, keys.Quota())
        await require_protection(everywhere, GatewaySettings(), store)


async def test_require_key_closes_a_gateway_that_has_no_key_yet(db, store):
    async with listening(db, store, require_key=True, allow_open_access=True) as server:
        assert await status(server.http) == 401
        key = db(keys.create, "first", False, keys.Quota())
        assert await status(server.http, authorization=f"Bearer {key}") == 200

"""Pages on other origins, over plain HTTP and in Chromium."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from radixq_shared.store.tenants import keys
from tests.support.credentials import bearer
from tests.support.listening import STREAMS, listening

CHAT = "/v1/chat/completions"
APP, OTHER = "http://localhost:5173", "http://localhost:5174"
ALLOW = "access-control-allow-origin"


def preflight(server, origin):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "x-sdk"}
    return server.http.options(CHAT, headers={"origin": origin, **asked})


@pytest.mark.parametrize("api_key", [None, "secret"])
async def test_only_an_allowed_origins_preflight_passes(start, api_key):
    server = await start(allowed_origins=[f"{APP}/"], api_key=api_key)
    allowed = await preflight(server, APP)
    assert (allowed.status_code, allowed.headers[ALLOW]) == (200, APP)
    assert allowed.headers["access-control-allow-headers"] == "x-sdk"
    for gateway in (server, await start(api_key=api_key)):
        refused = await preflight(gateway, OTHER)
        assert (refused.status_code, ALLOW in refused.headers) == (403, False)
        assert f"--allowed-origins {OTHER}" in refused.text


@pytest.mark.parametrize("allowed", [APP, "*"])
async def test_what_an_allowed_origin_reaches_without_a_key(start, allowed):
    server = await start(allowed_origins=[allowed])

    async def status(path, **headers):
        headers = {"sec-fetch-site": "cross-site"} | headers
        return (await server.http.get(path, headers=headers)).status_code

    assert await status("/v1/models", origin=APP) == 200
    assert await status("/v1/models", origin=OTHER) == (200 if allowed == "*" else 403)
    assert await status("/v1/models") == 403  # as from an <img>
    assert await status("/v1/models", origin=APP, host="rebound.test") == 403
    assert await status("/metrics", origin=APP) == 403
    for history in ("/v1/jobs", "/console/api/session"):
        assert await status(history, origin=APP) == 401


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site.server_port
        site.shutdown()


FETCH = """async ([url, headers, body]) => {
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => null);
  return response && [response.status, Object.fromEntries(response.headers), await response.text()];
}"""
SDK_HEADERS = {"content-type": "application/json", "x-stainless-lang": "js", "idempotency-key": ""}


@pytest.mark.slow
@pytest.mark.asyncio(loop_scope="module")
async def test_a_page_reads_streams_errors_and_headers(browser, db, store, worker, site_port):
    origin, key = f"http://localhost:{site_port}", db(keys.create, "a", False, keys.Quota(100))
    async with (
        listening(db, store, allowed_origins=[origin]) as server,
        await browser.new_page() as page,
    ):

        def post(body, **headers):
            return page.evaluate(FETCH, [server.url + CHAT, SDK_HEADERS | headers, body])

        await page.goto(origin)
        stream = asyncio.create_task(post(STREAMS[CHAT] | {"colour": 1}, **bearer(key)))
        server.complete(*await server.claim(), "Hello")
        status, headers, text = await stream
        assert (status, "Hello" in text, headers["x-radixq-ignored"]) == (200, True, "colour")
        assert {"x-request-id", "x-ratelimit-remaining-requests"} <= headers.keys()

        plain = STREAMS[CHAT] | {"stream": False}
        status, headers, _ = await post(plain, prefer="respond-async", **bearer(key))
        assert (status, headers["location"].startswith("/v1/jobs/")) == (202, True)
        status, _, text = await post(plain)
        assert (status, "invalid_api_key" in text) == (401, True)

        await page.goto(f"http://127.0.0.1:{site_port}")
        assert await post(plain, prefer="respond-async", **bearer(key)) is None
        assert len(db.sql("SELECT id FROM jobs")) == 2

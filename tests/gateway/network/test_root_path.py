"""A gateway under a path, behind proxies that remove the path and proxies that keep it."""

import asyncio
from contextlib import closing

import pytest
from playwright.async_api import expect

from radixq.api_client import ApiClient
from tests.support.credentials import admin_token, bearer
from tests.support.listening import listening
from tests.support.nginx import nginx

BODY = {"model": "m", "prompt": "Hi"}
ASYNC = {"prefer": "respond-async", "idempotency-key": "k"}


@pytest.mark.parametrize("root", ["/llm", "/team/llm", "/v1"])
async def test_a_request_is_the_same_with_and_without_the_prefix(start, database, root):
    server, without = await start(root_path=root, api_key="secret"), await start(api_key="secret")
    host, key, locations = server.url.removesuffix(root), bearer("secret"), set()
    for base in (host + root, host):
        response = await server.http.post(f"{base}/v1/completions", json=BODY, headers=key | ASYNC)
        locations.add(response.headers["location"])
        for path, headers, status in (
            ("/health", {}, 200),
            ("/v1/models", {}, 401),
            ("/v1/models", key, 200),
            ("/console/api/session", key, 403),
            ("/console/api/session", bearer(admin_token(database)), 204),
        ):
            assert (await server.http.get(base + path, headers=headers)).status_code == status
    [location] = locations
    assert (await server.http.get(host + location, headers=key)).status_code == 200
    repeated = await without.http.post("/v1/completions", json=BODY, headers=key | ASYNC)
    assert root + repeated.headers["location"] == location


async def test_the_document_the_hints_and_the_command_line_know_the_prefix(start):
    server = await start(root_path="llm/")
    assert server.url.endswith("/llm")
    document = (await server.http.get("/openapi.json")).json()
    assert (document["servers"], "/v1/models" in document["paths"]) == ([{"url": "/llm"}], True)
    assert "right path is /llm/v1/models" in (await server.http.get("/models")).text
    assert (await server.http.get(f"{server.url}ama/v1/models")).status_code == 404
    for url in (server.url, f"{server.url}/", f"{server.url}/v1/"):
        with closing(ApiClient(url, None)) as client:
            assert (await asyncio.to_thread(client.call, "GET", "/models"))["data"][0]["id"] == "m"


@pytest.mark.slow
@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("upstream_path", ["", "/"], ids=["kept", "removed"])
async def test_the_console_works_behind_nginx(page, db, store, worker, tmp_path, upstream_path):
    async with listening(db, store, root_path="/llm", sse_keep_alive_interval=0.02) as server:
        upstream = server.url.removesuffix("/llm") + upstream_path
        with nginx(tmp_path, f"location /llm/ {{ proxy_pass {upstream}; }}") as url:
            await page.goto(f"{url}/llm/console/#token={admin_token(db.database)}")
            await expect(page).to_have_title("Overview · radixq")
            await page.get_by_role("link", name="Playground", exact=True).click()
            await page.get_by_label("Message").fill("Hello")
            async with page.expect_response("**/llm/v1/chat/completions"):  # so after a comment
                await page.get_by_role("button", name="Send").click()
            server.complete(*await server.claim(), "An answer")
            await expect(page.locator(".log .text").last).to_have_text("An answer")
            await page.goto("about:blank")

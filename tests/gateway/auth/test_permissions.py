"""Which routes answer a caller with no key, the admin token's holder, and a key for metrics."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from radixq_gateway import app
from radixq_shared.errors import CommandError
from radixq_shared.store.tenants import keys
from tests.support.credentials import admin_token, bearer
from tests.support.local_gateways import local_gateway

LISTS = ("/v1/jobs", "/v1/chat/completions", "/v1/files", "/v1/batches")
PROBES = ("/health", "/ready", "/startupz", "/livez", "/readyz")
PUBLIC = (*PROBES, "/console", "/console/", "/console/static/{path}")
FOR_METRICS = {("GET", path) for path in ("/metrics", "/wanted-workers", "/wanted-workers/{name}")}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
async def server(db, store, database_url, request):
    db.heartbeat("w")
    async with local_gateway(store, database_url, **getattr(request, "param", {})) as server:
        yield server


def every_route():
    return {
        (method, route.path_format)
        for route in iter_route_contexts(app.create_api().routes)
        for method in route.methods or ()
        if route.path_format not in PUBLIC
    }


def is_for_admins(path):
    return path.startswith(("/admin/", "/console/api/")) or path.endswith("/flush_cache")


async def refused_routes(server, key):
    refused = set()
    for method, path in every_route():
        url = re.sub(r"{\w+}", "m", path)
        if (await server.http.request(method, url, headers=bearer(key))).status_code in (401, 403):
            refused.add((method, path))
    return refused


@pytest.mark.parametrize("server", [{}, {"allow_open_access": True}], indirect=True)
async def test_without_the_token_there_are_no_lists_webhooks_console_or_flush(server, database):
    assert await refused_routes(server, "unused") == {
        (method, path)
        for method, path in every_route()
        if is_for_admins(path)
        or path.startswith("/v1/webhook_endpoints")
        or (method == "GET" and path in LISTS)
    }
    assert await refused_routes(server, admin_token(database)) == set()
    refusal = await server.http.get("/v1/jobs")
    assert refusal.status_code == 401
    assert "`radixq token`" in refusal.json()["error"]["message"]


async def test_without_the_token_a_result_is_fetched_by_its_id(server, database):
    job = (await server.submit("unused")).json()["id"]
    assert await server.status(f"/v1/jobs/{job}", "unused") == 200
    assert (await server.get("/v1/jobs", admin_token(database))).json()["first_id"] == job
    assert await server.status("/chat/completions", "unused") == 404


async def test_another_method_on_a_public_path_needs_no_key(server, db):
    db(keys.create, "k", False, keys.Quota())
    await server.gateway.keyring.refresh()
    assert (await server.http.head("/v1/models")).status_code == 401
    for path in ("/health", "/ready", "/console"):
        for method in ("HEAD", "POST"):
            assert (await server.http.request(method, path)).status_code == 405, (method, path)


async def test_no_spelling_of_a_path_gets_a_list(server):
    job = (await server.submit("unused")).json()["id"]
    for path in ("/v1/jobs/", "/v1/%6aobs", "/v1/jobs%0a", "/console/static/%2e%2e/api/requests"):
        response = await server.http.get(path, follow_redirects=True)
        assert response.status_code in (401, 404), path
        assert job not in response.text


async def test_a_new_route_is_for_admins_until_it_is_listed(store, database_url, db, monkeypatch):
    api = app.create_api()
    api.add_api_route("/v1/jobs/search", lambda: "found")
    api.router.routes.insert(0, api.router.routes.pop())  # ahead of /v1/jobs/{job_id}
    monkeypatch.setattr(app, "create_api", lambda *_: api)
    async with local_gateway(store, database_url) as server:
        assert await server.status("/v1/jobs/search", "unused") == 401
        assert await server.status("/v1/jobs/search", admin_token(db.database)) == 200
        key = await server.secret_from("keys", "create", "ann")
        assert await server.status("/v1/jobs/search", key) == 403


async def test_a_key_reaches_all_but_the_admins_routes(server):
    key = await server.secret_from("keys", "create", "ann")
    admins = {(method, path) for method, path in every_route() if is_for_admins(path)}
    assert await refused_routes(server, key) == admins | FOR_METRICS


async def test_a_metrics_key_reaches_only_metrics(server):
    key = await server.secret_from("keys", "create", "prometheus", "--metrics")
    assert every_route() - await refused_routes(server, key) == FOR_METRICS
    assert "radixq_queue_depth" in (await server.get("/metrics", key)).text
    with pytest.raises(CommandError, match="not both"):
        await server.radixq("keys", "create", "both", "--metrics", "--admin")


async def test_every_gateway_takes_the_token_until_it_is_rotated(server, store, database_url):
    token = await server.secret_from("token")
    async with local_gateway(store, database_url) as other:
        assert await other.status("/v1/jobs", token) == 200
        new = await server.secret_from("token", "--rotate")
        assert [await other.status("/v1/jobs", each) for each in (new, token)] == [200, 401]
    assert await server.secret_from("token") == new


async def test_the_first_key_ends_the_token_for_good(server):
    token = await server.secret_from("token")
    assert "admin token has ended" in (await server.radixq("keys", "create", "ann")).stderr
    await server.radixq("keys", "revoke", "ann")
    assert await refused_routes(server, token) == every_route()
    with pytest.raises(CommandError, match="--admin"):
        await server.radixq("token")


async def test_the_console_works_through_a_proxy_that_has_a_name(server, database):
    proxied = {"host": "llm.test", "origin": "https://llm.test"}
    refusal = await server.http.get("/console/api/usage", headers=proxied)
    assert refusal.json()["error"]["code"] == "admin_token_required"
    assert (await server.submit(admin_token(database), **proxied)).status_code == 202

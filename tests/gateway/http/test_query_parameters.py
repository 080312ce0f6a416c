"""A query parameter is honoured or refused by name, so that no list is longer than was asked."""

import re

import httpx2
import openai
import pytest

from radixq_gateway.app import create_api, create_app
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.tenants import keys

CONSOLE = ["overview", "activity", "usage", "chat-models", "requests", "requests/x"]


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
async def http(db, store):
    headers = {"authorization": f"Bearer {db(keys.create, 'root', True, keys.Quota())}"}
    async with Gateway.open(
        GatewaySettings(), RequestLimits(), store, MemoryBroker(), True
    ) as gateway:
        transport = httpx2.ASGITransport(create_app(gateway))
        async with httpx2.AsyncClient(
            transport=transport, base_url="http://localhost", headers=headers
        ) as http:
            yield http


@pytest.fixture
def client(http):
    return openai.AsyncOpenAI(
        api_key=http.headers["authorization"].removeprefix("Bearer "),
        base_url="http://localhost/v1",
        http_client=http,
        default_query={"api-version": "2024-10-21"},
    )


async def refusal(http, url, method="GET"):
    response = await http.request(method, url)
    assert response.status_code == 400, (method, url)
    return response.json()["error"]


async def test_every_list_and_stored_object_refuses_an_unknown_parameter(http):
    routes = [
        (method, re.sub(r"\{.*?\}", "x", path))
        for path, methods in create_api().openapi()["paths"].items()
        for method in methods
        if path.startswith("/v1/") and method != "post"
    ]
    assert {("get", "/v1/jobs"), ("delete", "/v1/files/x"), ("get", "/v1/models")} <= {*routes}
    for method, path in [*routes, *(("get", f"/console/api/{path}") for path in CONSOLE)]:
        error = await refusal(http, f"{path}?user=bob", method)
        assert (error["code"], error["param"]) == ("unknown_parameter", "user")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("/v1/jobs?key_name=legal", "`key_name` is not .* takes `status`, `model`, `batch_id`"),
        ("/v1/jobs?metadata[user]=bob", r"`metadata\[user\]` is not"),
        ("/v1/chat/completions?metadata.user=bob", r"takes `model`, .*`metadata\[NAME\]`"),
        ("/v1/jobs?status=failed&status=completed", "`status` takes one value"),
        ("/v1/chat/completions?metadata[a]=1&metadata[a]=2", r"`metadata\[a\]` takes one value"),
        ("/v1/files?purpose=", "`purpose` is empty"),
        ("/console/api/requests?key_name=", "`key_name` is empty"),
    ],
)
async def test_a_filter_that_would_not_hold_is_refused(http, url, message):
    assert re.search(message, (await refusal(http, url))["message"])


@pytest.mark.parametrize(
    "url",
    [
        "/v1/jobs?model=m&model=m",
        "/v1/models?client_version=0.150.0",
        "/v1/models?limit=1000",
        "/console/api/requests?before=2026-01-01T00:00:00Z&before_id=",
        "/console?from=bookmark",
        "/health?probe=1",
    ],
)
async def test_what_narrows_nothing_is_let_through(http, url):
    assert (await http.get(url)).status_code == 200


async def test_the_sdks_parameters_are_taken(db, http, client):
    bob, _, nobody = (
        db.complete(endpoint="/v1/chat/completions", metadata={"user": name}).job_id
        for name in ("bob", "eve", "")
    )
    page = {"limit": 5, "order": "asc"}
    found = await client.chat.completions.list(metadata={"user": "bob"}, model="m", **page)
    assert [each.id for each in found.data] == [bob]
    found = await http.get("/v1/chat/completions?metadata[user]=")
    assert [each["id"] for each in found.json()["data"]] == [nobody]

    assert (await client.files.list(purpose="batch", **page)).data == []
    assert (await client.batches.list(limit=5)).data == []
    assert (await client.webhooks.list(limit=5)).data == []
    include = ["message.output_text.logprobs", "message.input_image.image_url"]
    with pytest.raises(openai.NotFoundError, match="is not stored"):
        await client.responses.retrieve("resp_x", include=include, include_obfuscation=False)
    with pytest.raises(openai.NotFoundError, match="is not stored"):
        await client.responses.input_items.list("resp_x", include=include, **page)
    with pytest.raises(openai.NotFoundError, match="is not stored"):
        await client.responses.delete("resp_x", extra_query={"include": include})

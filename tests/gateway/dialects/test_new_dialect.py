"""A dialect from outside the package gets the whole gateway, just by being passed in."""

import json
import logging

import pytest

from radixq_gateway.dialect import Dialects
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.jobs import feeds
from radixq_gateway.jobs.results import job_json
from radixq_gateway.tasks import webhook_delivery
from radixq_shared.jobs import DEFAULT_TENANT, Choice, Failure, Outcome, Status, Task
from radixq_shared.store.jobs import records
from radixq_shared.store.tenants import keys, webhooks
from tests.support.acme_dialect import ACME
from tests.support.batches import line
from tests.support.chats import data_url, picture
from tests.support.conformance import Conformance, events
from tests.support.credentials import admin_token, bearer
from tests.support.in_process import InProcess

WITH_ACME = Dialects(*DIALECTS, ACME)
HELLO = {"kind": "words", "value": "Hello"}
ASYNC = {"prefer": "respond-async"}
HI = Outcome(Status.COMPLETED, [Choice("Hi", [5], None, "stop")])
TOO_LONG = Outcome(
    Status.FAILED, error=Failure(400, "too_long", "`prompts[0]` is too long.", "prompts[0]")
)
RENAMED = {"fault": "too_long", "where": "turns", "why": "`turns` is too long."}


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
async def server(db, store, monkeypatch):
    monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)  # no worker tells the gateway of an end
    limits = {"max_messages": 3, "max_choices": 3, "max_stop_strings": 3, "max_images": 1}
    async with InProcess.open(db, store, WITH_ACME, **limits) as server:
        yield server


def ask(server, headers=None, **fields):
    body = {"engine": "m", "turns": [HELLO]} | fields
    return server.http.post("/v1/ask", json=body, headers=headers)


def refusal(response):
    return response.status_code, response.json()["fault"], response.json()["where"]


async def test_a_plain_call(server):
    reply = (await server.answered(ask(server, halt_on=["."]), HI)).json()
    assert reply == {"ticket": reply["ticket"], "said": "Hi"}
    asked = server.db(records.read_request, reply["ticket"])
    assert (asked.prompts[0].messages[0].parts, asked.sampling.stop) == (["Hello"], ["."])


async def test_a_stream(server):
    assert events(await server.answered(ask(server, live=True), HI)) == [
        {"event": "hello", "data": "{}"},
        {"event": "piece", "data": '{"said":"Hi"}'},
        {"event": "bye", "data": "{}"},
    ]


async def test_a_stream_resumes(server):
    key = {"idempotency-key": "k"}
    first, *rest = events(await server.answered(ask(server, key, live=True), HI))
    assert events(await ask(server, key | {"last-event-id": first["id"]}, live=True)) == rest


async def test_an_asynchronous_job(server):
    accepted = await ask(server, ASYNC)
    assert accepted.status_code == 202
    server.complete(1, HI)
    job = (await server.http.get(accepted.headers["location"])).json()
    assert (job["endpoint"], job["result"]) == ("/v1/ask", {"ticket": job["id"], "said": "Hi"})
    # A gateway of an earlier release, which lacks the dialect, can still show the job.
    assert job_json(server.db(records.read, job["id"]), DIALECTS, False) == job | {"result": None}


async def test_a_background_job_its_route_and_its_webhook(server, caplog):
    server.db(webhooks.create, DEFAULT_TENANT, webhooks.Subscription("", "", ["ask.answered"]), 1)
    pending = (await ask(server, later=True)).json()
    assert pending["said"] is None
    server.complete(1, HI)
    with caplog.at_level(logging.DEBUG, "radixq_gateway.observability"):
        assert await server.call("GET", f"/ask/{pending['ticket']}") == pending | {"said": "Hi"}
    assert pending["ticket"] in str(vars(caplog.records[-1]))
    await webhook_delivery.announce_ended_jobs(server.store, WITH_ACME.end_events)
    [(event,)] = server.db.sql("SELECT event FROM webhook_deliveries")
    assert json.loads(event)["type"] == "ask.answered"


async def test_a_batch(server):
    lines = [json.dumps({"custom_id": "a", "body": {"engine": "m", "turns": [HELLO]}})]
    batch_id = await server.create_batch(lines, endpoint="/v1/ask")
    await server.settle(batch_id)
    server.complete(1, HI)
    [answer] = await server.results((await server.advance(batch_id))["output_file_id"])
    assert answer["response"]["body"]["said"] == "Hi"


async def test_images(server):
    photo = {"kind": "photo", "link": data_url(picture("red_circle"))}
    assert refusal(await ask(server, turns=[HELLO, photo])) == (400, "invalid_value", "turns[1]")
    server.db.heartbeat("v", model="v", accepts_images=True)
    job = (await ask(server, ASYNC, engine="v", turns=[HELLO, photo])).json()
    assert len(server.db(records.read_request, job["id"]).images) == 1
    too_many = await ask(server, engine="v", turns=[photo, photo])
    assert refusal(too_many) == (400, "limit_exceeded", "turns")


async def test_its_header_carries_the_key(server):
    key = server.db(keys.create, "ann", False, keys.Quota())
    await server.gateway.keyring.refresh()
    for headers in ({}, {"x-api-key": "wrong"}, bearer(key)):
        refused = await ask(server, headers)
        assert refusal(refused) == (401, "invalid_api_key", None)
        assert "Send `x-api-key: KEY`" in refused.json()["why"]
    assert (await ask(server, ASYNC | {"x-api-key": key})).status_code == 202
    elsewhere = await server.http.get("/model_info", headers={"x-api-key": key})
    assert elsewhere.json()["error"]["code"] == "invalid_api_key"


async def test_a_route_that_declares_no_access_is_for_admins(server, database):
    assert refusal(await server.http.get("/acme/undeclared"))[:2] == (401, "admin_token_required")
    admin = {"x-api-key": admin_token(database)}
    assert (await server.http.get("/acme/undeclared", headers=admin)).status_code == 200


@pytest.mark.parametrize(
    ("field", "value"),
    [("turns", lambda n: [HELLO] * n), ("samples", lambda n: n), ("halt_on", lambda n: ["."] * n)],
)
async def test_limits_name_its_fields(server, field, value):
    assert (await ask(server, ASYNC, **{field: value(3)})).status_code == 202
    refused = await ask(server, ASYNC, **{field: value(4)})
    assert refusal(refused) == (400, "limit_exceeded", field)
    assert refused.json()["why"].startswith(f"`{field}` is past a limit")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"turns": [{"kind": "words"}]}, (400, "missing_required_parameter", "turns[0].value")),
        ({"sampels": 2}, (400, "unknown_parameter", "sampels")),
        ({"later": True, "remember": False}, (400, "invalid_value", "remember")),
        ({"engine": "other"}, (404, "model_not_found", "engine")),
    ],
)
async def test_refusals(server, fields, expected):
    assert refusal(await ask(server, **fields)) == expected


async def test_a_model_for_another_task(server):
    server.db.heartbeat("e", model="e", task=Task.EMBED)
    assert (await ask(server, engine="e")).json()["why"].endswith("Use /v1/embeddings.")
    chat = await server.http.post("/v1/embeddings", json={"model": "m", "input": "a"})
    assert chat.json()["error"]["message"].endswith(
        "Use /v1/chat/completions, /v1/responses or /v1/completions."
    )


async def test_a_workers_refusal_names_its_field_wherever_it_is_read(server):
    assert (await server.answered(ask(server), TOO_LONG)).json() == RENAMED
    *_, last = events(await server.answered(ask(server, live=True, later=True), TOO_LONG))
    assert (last["event"], json.loads(last["data"])) == ("fault", RENAMED)
    location = (await ask(server, ASYNC)).headers["location"]
    server.complete(1, TOO_LONG)
    assert (await server.http.get(location)).json()["error"]["param"] == "turns"
    batch_id = await server.create_batch([line("a", "m")])
    await server.settle(batch_id)
    server.complete(1, TOO_LONG)
    [answer] = await server.results((await server.advance(batch_id))["error_file_id"])
    assert answer["response"]["body"]["error"]["param"] == "messages"


async def test_the_routers_refusals(server):
    get = server.http.get
    assert refusal(await get("/v1/ask")) == (405, "method_not_allowed", None)
    assert refusal(await get("/v1/ask/a/b")) == (404, "not_found", None)
    assert refusal(await get("/acme/nothing")) == (404, "not_found", None)
    assert refusal(await get("/v1/ask/a?beta=true")) == (404, "not_found", None)
    assert refusal(await get("/v1/ask/a?api-version=1")) == (
        400,
        "unknown_parameter",
        "api-version",
    )
    for path in ("/v1/nothing", "/nothing"):
        assert (await get(path)).json()["error"]["code"] == "not_found"


async def test_it_is_in_the_openapi_document(server):
    conformance = Conformance((await server.http.get("/openapi.json")).json())
    assert conformance.check(await server.answered(ask(server), HI))["said"] == "Hi"
    assert len(conformance.check(await server.answered(ask(server, live=True), HI))) == 3
    assert "fault" in conformance.check(await ask(server, samples="many"))
    assert "error" in conformance.check(await server.http.get("/v1/models/none"))


def test_two_dialects_cannot_share_an_endpoint():
    with pytest.raises(ValueError, match="same path"):
        Dialects(ACME, ACME)

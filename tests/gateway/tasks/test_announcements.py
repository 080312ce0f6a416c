"""The end of a job is announced once, whatever happens to the job before the task comes to it."""

import json

import pytest
from typer.testing import CliRunner

from radixq.main import app
from radixq_gateway.dialects.openai.routes.webhook_endpoints import EVENT_TYPES
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks import retention, webhook_delivery
from radixq_shared.jobs import DEFAULT_TENANT
from radixq_shared.store.jobs import records
from radixq_shared.store.tenants import webhooks
from tests.support.in_process import InProcess


@pytest.fixture
async def server(db, store):
    everything = webhooks.Subscription("all", "https://receiver.test/", list(EVENT_TYPES))
    db(webhooks.create, DEFAULT_TENANT, everything, 1)
    async with InProcess.open(db, store) as server:
        yield server


@pytest.fixture
async def response_id(server):
    body = {"model": "m", "input": "Hello", "background": True}
    return (await server.call("POST", "/responses", json=body))["id"]


async def announced(server):
    await webhook_delivery.announce_ended_jobs(server.store, DIALECTS.end_events)
    rows = server.db.sql("SELECT event FROM webhook_deliveries")
    return sorted(json.loads(event)["type"] for (event,) in rows)


@pytest.mark.parametrize("task_comes_first", [False, True])
async def test_a_deleted_response(server, response_id, task_comes_first):
    server.complete(1)
    if task_comes_first:
        await announced(server)
    await server.call("DELETE", f"/responses/{response_id}")
    assert await announced(server) == ["job.completed", "response.completed"]


async def test_a_response_that_its_deletion_cancels(server, response_id):
    await server.call("DELETE", f"/responses/{response_id}")
    assert await announced(server) == ["job.cancelled", "response.cancelled"]


async def test_a_response_that_retention_removes(server, response_id):
    server.complete(1)
    await retention.remove_some(server.store, days=-1, events=DIALECTS.end_events)
    assert server.db(records.read, response_id).outcome is None
    assert await announced(server) == ["job.completed", "response.completed"]


async def test_both_ends_of_a_retried_response(server, response_id, database_url):
    await server.call("POST", f"/responses/{response_id}/cancel")
    assert (
        CliRunner()
        .invoke(app, ["jobs", "retry", response_id, "--database", database_url])
        .exit_code
        == 0
    )
    server.complete(1)
    assert await announced(server) == [
        f"{subject}.{end}" for subject in ("job", "response") for end in ("cancelled", "completed")
    ]


async def test_a_response_that_is_only_an_asynchronous_job(server):
    body, prefer = {"model": "m", "input": "Hello"}, {"prefer": "respond-async"}
    await server.call("POST", "/responses", json=body, headers=prefer)
    server.complete(1)
    assert await announced(server) == ["job.completed"]

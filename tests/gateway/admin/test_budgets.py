"""A monthly budget, spent through two gateways and by batches."""

import asyncio
import re
from decimal import Decimal

import anthropic
import httpx2
import openai
import pytest
from sqlalchemy import event

from radixq_gateway.app import create_app
from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_shared.jobs import Choice, Outcome, Status, Usage
from radixq_shared.messages import Work
from radixq_shared.store import Store
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.models import declared
from radixq_shared.store.schema import ACTIVE
from tests.support.batches import line
from tests.support.credentials import bearer
from tests.support.local_gateways import local_gateway
from tests.support.teams import Company, refusal, stop_the_month

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 10}
MONEY = r"tally|jobs\.input_price|coalesce\(models\.input_price"
OUT_OF_BUDGET = 429, "insufficient_quota"


@pytest.fixture(autouse=True)
def one_for_each_answer_token(db, monkeypatch):
    stop_the_month(monkeypatch)
    prices = {"output_price": Decimal(10**6), "batch_discount": Decimal(50)}
    db(lambda connection: declared.write(connection, "m", **prices))


async def detach(server, key, **options):
    headers = bearer(key) | {"prefer": "respond-async"}
    return await server.http.post("/v1/chat/completions", json=HELLO | options, headers=headers)


def answer_queued(db, tokens):
    """As a worker, which sees only the jobs that are in a queue."""
    outcome = Outcome(Status.COMPLETED, [Choice("a", [5], None, "stop")], Usage(3, 0, tokens))
    for row in db.sql("SELECT id, dispatch FROM jobs WHERE status = 'queued' AND dispatch > 0"):
        if claim := db(lifecycle.claim, Work(*row), "w"):
            db(lifecycle.finish, claim, outcome)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def answer_all(db, tokens):
    def is_idle():
        answer_queued(db, tokens)
        return not db.sql("SELECT 1 FROM jobs WHERE finished_at IS NULL")

    await until(is_idle)


def statuses(db):
    return dict(db.sql("SELECT coalesce(error_code, status), count(*) FROM jobs GROUP BY 1"))


@pytest.mark.parametrize(("tokens", "answered"), [(10, 10), (4, 24)])
async def test_a_burst_on_two_gateways_passes_the_budget_by_less_than_one_request(
    company, db, database_url, tokens, answered
):
    key, other_store = await company.team("legal", monthly_budget=95), Store(db.database)
    try:
        async with local_gateway(other_store, database_url) as other:
            burst = (detach(server, key) for server in [company.server, other] * 20)
            assert {each.status_code for each in await asyncio.gather(*burst)} == {202}
            await answer_all(db, tokens)
            assert refusal(await detach(other, key)) == OUT_OF_BUDGET
    finally:
        other_store.close()
    assert statuses(db) == {"completed": answered, "insufficient_quota": 40 - answered}
    assert (await company.get("/admin/teams/legal"))["spent"] == str(answered * tokens)

    assert (await detach(company.server, await company.team("sales"))).status_code == 202
    await company.admin("/teams/legal", monthly_budget=101)
    assert (await detach(company.server, key)).status_code == 202


async def test_a_running_batch_stops_when_the_budget_is_spent(company, db):
    key = await company.team("legal", monthly_budget=52)
    lines = [line(str(n), "m", max_tokens=10) for n in range(100)]
    batch_id = (await company.start_batch(key, lines)).json()["id"]
    await company.step(batch_id)
    await answer_all(db, 10)
    assert await company.step(batch_id) == Stage.ENDED
    assert statuses(db) == {"completed": 11, "insufficient_quota": 89}
    errors = await company.errors_of(batch_id)
    assert [(e["status_code"], e["body"]["error"]["code"]) for e in errors] == [OUT_OF_BUDGET] * 89
    assert refusal(await company.start_batch(key, lines)) == OUT_OF_BUDGET


@on_sqlite
@pytest.mark.parametrize("stream", [False, True])
async def test_a_waiting_client_is_refused_if_the_jobs_before_it_spend_the_rest(
    company, db, stream
):
    key = await company.team("legal", monthly_budget=10)
    await detach(company.server, key)
    waiting = asyncio.ensure_future(
        company.post("/v1/chat/completions", key, **HELLO, stream=stream)
    )
    await until(lambda: statuses(db) == {"queued": 2})
    await answer_all(db, 10)
    assert "insufficient_quota" in (await waiting).text
    assert statuses(db) == {"completed": 1, "insufficient_quota": 1}


async def test_a_held_request_goes_before_the_lines_of_its_teams_batch(
    db, store, database_url, monkeypatch
):
    publishers, publish = [], BacklogPublisher.run

    async def stand_by(publisher):
        publishers.append(publisher)

    def queued():
        return dict(db.sql(f"SELECT lane, count(*) FROM jobs WHERE {ACTIVE} GROUP BY 1"))

    monkeypatch.setattr(BacklogPublisher, "run", stand_by)
    monkeypatch.setattr("radixq_gateway.fleet.backlog.CENSUS_SECONDS", 0)
    async with Company.open(db, store, database_url) as company:
        key = await company.team("legal", monthly_budget=20)
        lines = [line(str(n), "m", max_tokens=10) for n in range(20)]
        await company.step((await company.start_batch(key, lines)).json()["id"])
        await until(lambda: publishers)
        await publish(publishers[0])
        await detach(company.server, key)
        assert queued() == {"batch": 4}

        [(job_id,), *_] = db.sql(f"SELECT id FROM jobs WHERE {ACTIVE}")
        db(lifecycle.cancel, job_id)
        await publish(publishers[0])
        assert queued() == {"batch": 3, "interactive": 1}


@on_sqlite
async def test_a_free_model_does_not_wait_for_reservations(company, db):
    db.heartbeat("v", model="free")
    key = await company.team("legal", monthly_budget=10)
    for model in ("m", "m", "free"):
        await detach(company.server, key, model=model)
    assert db.sql(f"SELECT model FROM jobs WHERE {ACTIVE} ORDER BY 1") == [("free",), ("m",)]


async def test_jobs_that_came_before_the_first_worker_reserve_only_its_context(company, db):
    key = await company.team("legal", monthly_budget=200)
    await company.admin("/models", name="cold", output_price=10**6)
    for _ in range(6):
        await detach(company.server, key, model="cold", max_tokens=None)

    def queued():
        db.heartbeat("v", model="cold", context_length=64)
        return len(db.sql("SELECT id FROM jobs WHERE dispatch > 0"))

    await until(lambda: queued() >= 4)
    assert queued() == 4


@on_sqlite
async def test_the_sdks_do_not_retry_a_spent_budget(company):
    key, sent = await company.team("legal", monthly_budget=0), []

    async def count(request):
        sent.append(request)

    transport = httpx2.ASGITransport(create_app(company.server.gateway))
    async with httpx2.AsyncClient(transport=transport, event_hooks={"request": [count]}) as http:
        common = {"api_key": key, "http_client": http}
        client = openai.AsyncOpenAI(base_url="http://localhost/v1", **common)
        large = [{"role": "user", "content": "a" * 2**21}]
        for options in ({}, {"messages": large}):
            with pytest.raises(openai.RateLimitError) as caught:
                await client.chat.completions.create(**HELLO | options)
            assert caught.value.code == caught.value.type == "insufficient_quota"
        claude = anthropic.AsyncAnthropic(base_url="http://localhost", **common)
        with pytest.raises(anthropic.RateLimitError) as caught:
            await claude.messages.create(**HELLO)
        assert caught.value.body["error"]["details"]["error_code"] == "insufficient_quota"
    assert len(sent) == 3


@on_sqlite
async def test_a_team_without_a_budget_is_accepted_with_no_statement_about_money(company, db):
    statements = []
    event.listen(db.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))

    async def about_money(key):
        statements.clear()
        assert (await detach(company.server, key)).status_code == 202
        return [each.split()[0] for each in statements if re.search(MONEY, each)]

    assert await about_money(await company.team("free")) == ["INSERT"]
    added = await about_money(await company.team("legal", monthly_budget=5))
    assert added.count("SELECT") == 3

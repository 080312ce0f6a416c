"""A gateway's /metrics and its log of requests, with no worker."""

import asyncio
import logging

import httpx2
import pytest

from radixq_gateway.app import create_app
from radixq_gateway.fleet.sweep import Sweep
from radixq_gateway.gateway import Gateway
from radixq_gateway.observability import fleet_metrics
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import keys
from radixq_shared.store.workers import WorkerState
from tests.support.observing import Scrape


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/radixq.db"


@pytest.fixture
async def gateway(store):
    async with Gateway.open(
        GatewaySettings(), RequestLimits(), store, MemoryBroker(), True
    ) as gateway:
        yield gateway


@pytest.fixture
async def http(gateway):
    transport = httpx2.ASGITransport(create_app(gateway))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
        yield http


async def scrape(http):
    return Scrape((await http.get("/metrics")).raise_for_status().text)


async def test_queues_and_workers_are_there_at_zero_and_without_each_other(http, db):
    odd = 'no "worker"\n'
    db.heartbeat("w1")
    db.heartbeat("w2")
    db.heartbeat("silent")
    db.silence("silent", 400)
    db.heartbeat("gone", WorkerState.STOPPED, "scaled to zero")
    db.change(db.accept(model=odd), created_at=now(-100))
    db.accept(model=odd, held=True)
    db.accept(model=odd, held=True, batch_id="batch")
    db(lifecycle.claim, db.accept(), "w1")

    value = await scrape(http)
    models = ("m", "scaled to zero", odd)
    for name, labels, expected in (
        ("queue_depth", {"lane": "interactive"}, [0, 0, 2]),
        ("queue_depth", {"lane": "batch"}, [0, 0, 1]),
        ("jobs_running", {}, [1, 0, 0]),
        ("workers", {"state": "ready"}, [2, 0, 0]),
        ("workers", {"state": "lost"}, [1, 0, 0]),
        ("slots", {}, [8, 0, 0]),
        ("kv_capacity_tokens", {}, [128, 0, 0]),
    ):
        assert [value(name, model=model, **labels) for model in models] == expected, name
    assert value("queue_oldest_age_seconds", model="m") == 0
    assert 100 <= value("queue_oldest_age_seconds", model=odd, lane="interactive") < 1000
    assert value("database_up") == value("broker_up") == 1


async def test_a_request_that_is_no_job_yet_shows_that_a_worker_is_wanted(http, db):
    db.heartbeat("gone", WorkerState.STOPPED)
    request = asyncio.create_task(http.post("/v1/completions", json={"model": "m", "prompt": ""}))
    async with asyncio.timeout(10):
        while not (value := await scrape(http))("requests_awaiting_worker"):
            assert not request.done()
    assert (value("requests_awaiting_worker", model="m"), value("queue_depth")) == (1, 0)
    request.cancel()
    await asyncio.wait([request])
    assert (await scrape(http))("requests_awaiting_worker") == 0


async def test_a_queued_request_that_no_worker_took_is_counted(http, db, gateway, monkeypatch):
    db.heartbeat("w")
    monkeypatch.setattr(gateway.fleet, "is_deserted", lambda *_: True)
    response = await http.post("/v1/completions", json={"model": "m", "prompt": ""})
    assert response.status_code == 503
    assert (await scrape(http))("http_errors_total", code="no_worker") == 1


async def test_a_silent_database_costs_only_the_fleets_gauges(http, db, store, monkeypatch):
    db.heartbeat("w")
    await http.get("/health")
    monkeypatch.setattr(fleet_metrics, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(store, "browse", lambda _: asyncio.Event().wait())
    value = await scrape(http)
    assert (value("database_up"), value("queue_depth"), value("workers")) == (0, None, None)
    assert value("http_requests_total", route="/health") == 1


async def test_of_what_a_client_typed_only_a_fields_name_is_logged(http, caplog):
    caplog.set_level(logging.DEBUG, "radixq_gateway")
    await http.post("/v1/completions", json={"model": "typed", "prompt": "typed"})
    await http.post(
        "/v1/completions", json={"model": "m", "prompt": "", "colour": "typed", "seed": "typed"}
    )
    await http.get("/v1/jobs/typed")
    await http.get("/typed?typed=typed")
    await http.request("TYPED", "/health")

    value = await scrape(http)
    logged = [(record.getMessage(), record.fields) for record in caplog.records]
    assert "typed" not in f"{value.text}{logged}".lower()
    assert logged[1][1]["param"] == "seed"
    assert "seed" not in value.text
    assert [message for message, _ in logged] == [
        "POST /v1/completions 404",
        "POST /v1/completions 400",
        "GET /v1/jobs/{job_id} 404",
        "GET unrouted 404",
        "other /health 405",
        "GET /metrics 200",
    ]
    assert value("http_requests_total", route="/v1/jobs/{job_id}", status="404") == 1
    assert value("http_request_duration_seconds_count", route="/v1/completions") == 2
    assert value("http_errors_total", code="model_not_found") == 1
    assert (value("http_errors_total"), value("http_requests_open")) == (5, 1)


async def test_a_crash_is_logged_under_its_request_id(http, gateway, monkeypatch, caplog):
    monkeypatch.setattr(gateway.fleet, "find", None)
    body, headers = {"model": "m", "prompt": ""}, {"prefer": "respond-async"}
    response = await http.post("/v1/completions", json=body, headers=headers)
    [record] = caplog.records
    assert record.fields["request_id"] == response.headers["x-request-id"]
    assert record.exc_info[0] is TypeError
    assert (await scrape(http))("http_requests_total", status="500") == 1


async def test_a_request_about_a_job_names_it(http, db, caplog):
    caplog.set_level(logging.DEBUG, "radixq_gateway")
    job_id = db.accept().job_id
    await http.get(f"/v1/jobs/{job_id}")
    await http.post(f"/v1/jobs/{job_id}/cancel")
    levels = [record.levelname for record in caplog.records if record.fields["job_id"] == job_id]
    assert levels == ["DEBUG", "INFO", "DEBUG"]


async def test_the_sweep_names_and_counts_its_jobs(http, gateway, db, caplog):
    caplog.set_level(logging.INFO, "radixq_gateway")
    overdue, unsent = db.accept(timeout=-1), db.accept()
    await Sweep(gateway.store, gateway.broker, gateway.metrics, grace=0).run()
    assert {record.fields["job_id"] for record in caplog.records} == {overdue.job_id, unsent.job_id}
    value = await scrape(http)
    assert value("jobs_expired_total") == value("jobs_requeued_total") == 1


async def test_an_admin_key_may_scrape_and_a_users_may_not(http, db, gateway):
    secrets = ["none", *(db(keys.create, str(a), a, keys.Quota()) for a in (False, True))]
    await gateway.keyring.refresh()
    answers = [
        await http.get("/metrics", headers={"authorization": f"Bearer {s}"}) for s in secrets
    ]
    assert [answer.status_code for answer in answers] == [401, 403, 200]
    assert Scrape(answers[2].text)("http_errors_total", code="invalid_api_key") == 1

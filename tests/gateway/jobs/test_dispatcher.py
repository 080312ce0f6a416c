"""What becomes of a job when its request is refused, or its client leaves."""

import asyncio
import threading

import pytest

from radixq_gateway.jobs import feeds
from radixq_shared.messages import Work
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.tenants.keys import Quota
from tests.support.in_process import InProcess
from tests.support.servers import eventually
from tests.support.stores import new_job


@pytest.fixture
async def server(db, store, monkeypatch):
    monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)
    async with InProcess.open(db, store) as opened:
        yield opened


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}], ids=["plain", "keyed"])
async def test_a_job_whose_workers_have_gone_is_removed_before_the_503(server, db, headers, stream):
    body = {"model": "m", "prompt": "a secret", "stream": stream}
    request = asyncio.create_task(server.http.post("/v1/completions", json=body, headers=headers))
    [(job_id,)] = await asyncio.to_thread(eventually, lambda: db.sql("SELECT id FROM jobs"))
    db(lifecycle.release, db(lifecycle.claim, Work(job_id, 1), "w"), False)
    server.gateway.fleet.is_deserted = lambda *_: True
    response = await request
    assert (response.status_code, response.json()["error"]["code"]) == (503, "no_worker")
    assert db.sql("SELECT id FROM jobs") == db.sql("SELECT job_id FROM job_contents") == []


@pytest.mark.parametrize(("key", "state"), [("k", ("queued", True)), (None, ("cancelled", False))])
async def test_a_client_that_leaves_during_the_commit(server, db, store, key, state):
    """With a key, its job is published all the same."""

    async def request():
        async with server.gateway.dispatcher.attach(new_job(idempotency_key=key), Quota()):
            pass

    may_commit = threading.Event()
    busy = asyncio.create_task(store.write(lambda _: may_commit.wait(10)))
    leaving = asyncio.create_task(request())
    await asyncio.sleep(0.05)
    leaving.cancel()
    await asyncio.wait([leaving])
    may_commit.set()
    await busy
    await asyncio.to_thread(
        eventually, lambda: db.sql("SELECT status, confirmed FROM jobs") == [state], 5
    )


async def test_a_job_that_a_repeat_has_detached_is_not_removed(server, db):
    def send(**headers):
        body, headers = {"model": "m", "prompt": "a"}, headers | {"Idempotency-Key": "k"}
        return server.http.post("/v1/completions", json=body, headers=headers)

    first = asyncio.create_task(send())
    await asyncio.to_thread(eventually, lambda: db.sql("SELECT id FROM jobs"))
    location = (await send(Prefer="respond-async")).headers["location"]
    server.gateway.fleet.is_deserted = lambda *_: True
    assert (await first).status_code == 503
    assert (await server.http.get(location)).json()["status"] == "queued"

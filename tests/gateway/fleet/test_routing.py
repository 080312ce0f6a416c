"""Which pool a job is placed in, and when a waiting job moves to another."""

import asyncio
from collections import Counter
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace
from sqlalchemy import Connection

from radixq_gateway.fleet import rebalancer
from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.fleet.placement import place
from radixq_shared import messages
from radixq_shared.broker import Lane, MemoryBroker, Route
from radixq_shared.errors import RequestError
from radixq_shared.jobs import JOB_VERSION, ChatPrompt, ImageRef, Message, Task
from radixq_shared.pools import Needs
from radixq_shared.store import schema, workers
from radixq_shared.store.jobs import backlog, lifecycle
from radixq_shared.store.workers import WorkerState
from tests.support.stores import REQUEST, new_job

EMBEDDING = replace(REQUEST, task=Task.EMBED)
WITH_IMAGE = replace(REQUEST, prompts=[ChatPrompt([Message("user", [ImageRef("a")])])])
OF_A_LATER_RELEASE = replace(REQUEST, version=JOB_VERSION + 1)


def pools_of(db, request):
    model = db(workers.served_models)["m"]
    return Counter(place(new_job(request=request, pool=None), model).pool for _ in range(200))


@pytest.fixture
def rebalance(store, monkeypatch):
    """Runs one round, and returns the ids of the jobs that are then in a pool's queues."""
    monkeypatch.setattr(rebalancer, "PATIENCE_SECONDS", 0)

    async def run(pool):
        broker, deliveries = MemoryBroker(), []
        fleet = Fleet(store, broker, 0)
        await fleet.refresh()
        await rebalancer.Rebalancer(store, broker, fleet).run()
        for lane in Lane:
            await broker.consume(Route(pool, lane), 1000, deliveries.append)
        await asyncio.sleep(0)
        return {messages.decode_work(each.body).job_id for each in deliveries}

    return run


def test_a_job_is_placed_only_where_all_of_it_can_be_honoured(db):
    db.heartbeat("w1", name="plain")
    db.heartbeat("w2", name="plain")
    db.heartbeat("w3", name="embeds", task=Task.EMBED)
    db.heartbeat("w4", name="sees", accepts_images=True)
    assert pools_of(db, EMBEDDING).keys() == {"embeds"}
    assert pools_of(db, WITH_IMAGE).keys() == {"sees"}
    assert pools_of(db, OF_A_LATER_RELEASE).keys() == {None}
    db.heartbeat("w5", name="later", job_version=JOB_VERSION + 1)
    assert pools_of(db, OF_A_LATER_RELEASE).keys() == {"later"}
    assert pools_of(db, REQUEST).keys() == {"plain", "sees", "later"}


def test_a_job_waits_for_its_task_until_the_name_has_clearly_changed_hands(db):
    db.heartbeat("healthy", WorkerState.STOPPED, name="generates")
    db.heartbeat("misconfigured", name="embeds", task=Task.EMBED)
    assert pools_of(db, REQUEST).keys() == {"generates"}
    db.silence("healthy", workers.REPLACED_SECONDS + 1)
    with pytest.raises(RequestError, match="--task embed"):
        pools_of(db, REQUEST)


async def test_jobs_leave_a_pool_that_has_gone_for_one_that_can_run_them(db, rebalance):
    db.heartbeat(
        "w1", WorkerState.STOPPED, name="old", accepts_images=True, job_version=JOB_VERSION + 1
    )
    db.heartbeat("w2", name="new", fingerprint="other")
    plain, begun = db.accept(pool="old"), db.accept(pool="old")
    db.change(begun, fingerprint="gone")
    for request in (EMBEDDING, WITH_IMAGE, OF_A_LATER_RELEASE):
        db.accept(pool="old", request=request)
    assert await rebalance("new") == {plain.job_id, begun.job_id}
    assert db(lifecycle.claim, plain, "w1") is None


async def test_a_job_begun_by_a_deterministic_worker_waits_for_another(db, rebalance):
    db.heartbeat("w1", WorkerState.STOPPED, name="gone", fingerprint="a-deterministic")
    db.heartbeat("w2", name="plain", fingerprint="b")
    db.change(begun := db.accept(pool="gone"), fingerprint="a-deterministic")
    assert not await rebalance("plain")
    db.heartbeat("w3", name="upgraded", fingerprint="c-deterministic")
    assert await rebalance("upgraded") == {begun.job_id}


async def test_jobs_that_the_first_release_queued_find_a_pool(db, rebalance):
    db.heartbeat("of the first release")
    db(lambda connection: connection.execute(schema.workers.update().values(pool=None)))
    db.change(work := db.accept(), pool=None, task=None)
    assert pools_of(db, REQUEST).keys() == {None}
    assert not db(workers.served_models)["m"].can_serve(Needs())
    db.heartbeat("w1", name="new")
    assert await rebalance("new") == {work.job_id}


async def test_an_idle_pool_takes_from_anothers_backlog_but_no_begun_answer(db, rebalance):
    db.heartbeat("w1", name="busy", fingerprint="a")
    db.heartbeat("w2", name="idle", fingerprint="b")
    db.change(db.accept(pool="busy"), fingerprint="a")
    waiting = {db.accept(pool="busy").job_id for _ in range(20)}
    moved = await rebalance("idle")
    assert moved < waiting
    assert len(moved) == 8  # twice its slots
    assert not await rebalance("idle")


def test_held_jobs_are_queued_in_the_pool_that_serves_by_then(db):
    db.heartbeat("w1", WorkerState.STOPPED, name="old")
    db.heartbeat("w2", name="new")
    db.accept(pool="old", held=True)
    flow, model = backlog.Flow("m", "default"), db(workers.served_models)["m"]
    [(route, _)] = db(backlog.queue_held, flow, 4, model)
    assert route == Route("new", Lane.INTERACTIVE)


def test_a_job_keeps_to_the_pool_whose_sampling_defaults_it_has(db):
    db.heartbeat("w1", name="greedy", sampling_defaults={"temperature": 0})
    db.heartbeat("w2", name="warm", sampling_defaults={"temperature": 0.6})
    for _ in range(20):
        db.accept(pool="greedy", held=True)
    fed = db(backlog.queue_held, backlog.Flow("m", "default"), 20, db(workers.served_models)["m"])
    assert {route.pool for route, _ in fed} == {"greedy"}


async def test_a_long_job_waits_while_the_worker_with_room_restarts(db, rebalance):
    db.heartbeat("healthy", WorkerState.STOPPED, name="long", max_length=1000)
    db.heartbeat("misconfigured", name="short", max_length=48)
    db.change(work := db.accept(pool="long"), min_length=49)
    assert not await rebalance("short")
    db.silence("healthy", workers.REPLACED_SECONDS + 1)
    assert await rebalance("short") == {work.job_id}


def test_requests_that_no_worker_can_run_hold_up_no_others(db):
    db.heartbeat("w1", WorkerState.STOPPED, name="embeds", task=Task.EMBED)
    db.heartbeat("w2", name="generates")
    db.accept(pool="embeds", request=EMBEDDING)
    db.accept(pool="generates")
    model = db(workers.served_models)["m"]
    [load] = db(backlog.census, lambda _, pool: model.is_stranded(pool)).values()
    assert (load.slots, load.queued) == (1, 2)


def test_only_the_last_of_a_pools_old_workers_is_read(db, monkeypatch):
    for day in (1, 2, 3):
        db.heartbeat(f"w{day}", WorkerState.STOPPED)
        own = schema.workers.update().filter_by(id=f"w{day}")
        db(Connection.execute, own.values(last_seen=datetime(2020, 1, day, tzinfo=UTC)))
    monkeypatch.setattr(workers, "_pool_status", lambda rows: [row.id for row in rows])
    assert db(workers.served_models)["m"].pools == [["w3"]]


async def test_a_slow_refresh_does_not_undo_a_later_one(db, store, monkeypatch):
    fleet, read = Fleet(store, MemoryBroker(), 0), store.read
    has_read, may_return = asyncio.Event(), asyncio.Event()

    async def slowly(operation):
        found = await read(operation)
        has_read.set()
        await may_return.wait()
        return found

    monkeypatch.setattr(store, "read", slowly)
    slow = asyncio.create_task(fleet.refresh())
    await has_read.wait()
    monkeypatch.setattr(store, "read", read)
    db.heartbeat("w")
    await fleet.refresh()
    may_return.set()
    await slow
    assert fleet.has_name("m")

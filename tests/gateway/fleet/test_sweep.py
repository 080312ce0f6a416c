"""The sweep republishes a job only when nobody else would run it."""

import asyncio

import pytest

from radixq_gateway.fleet.sweep import Sweep, refill
from radixq_gateway.observability.metrics import GatewayMetrics
from radixq_shared import messages
from radixq_shared.broker import Lane, MemoryBroker, Route
from radixq_shared.enqueue import enqueue
from radixq_shared.errors import CommandError
from radixq_shared.messages import Work
from radixq_shared.store import StoreUnavailable, workers
from radixq_shared.store.jobs import lifecycle, purging, records, recovery
from tests.support.stores import DONE

ROUTE = Route("m", Lane.INTERACTIVE)


@pytest.fixture
def broker():
    return MemoryBroker()


async def queued(broker):
    deliveries = []
    for lane in Lane:
        await broker.consume(Route("m", lane), 100, deliveries.append)
    await asyncio.sleep(0)
    return [messages.decode_work(delivery.body) for delivery in deliveries]


def again(work):
    return Work(work.job_id, work.dispatch + 1)


async def test_jobs_that_wait_or_run_are_left_alone(db, store, broker):
    running, waiting, ended = db.accept(), db.accept(), db.accept()
    await enqueue(store, broker, ROUTE, waiting)
    db.heartbeat("w1")
    db(lifecycle.claim, running, "w1")
    db(lifecycle.finish, db(lifecycle.claim, ended, "gone"), DONE)
    await Sweep(store, broker, GatewayMetrics(), grace=0).run()
    assert await queued(broker) == [waiting]


async def test_an_unconfirmed_publish_is_repeated_after_the_grace(db, store, broker):
    waiting, unsent = db.accept(), db.accept()
    await enqueue(store, broker, ROUTE, waiting)
    await Sweep(store, broker, GatewayMetrics(), grace=30).run()
    assert await broker.backlog(ROUTE) == 1
    for _ in range(2):
        await Sweep(store, broker, GatewayMetrics(), grace=0).run()
    assert await queued(broker) == [waiting, again(unsent)]


async def test_a_job_that_its_queue_lost(db, store, broker):
    work = db.accept()
    await enqueue(store, MemoryBroker(), ROUTE, work)
    await Sweep(store, broker, GatewayMetrics(), grace=0).run()
    assert await queued(broker) == [again(work)]


async def test_a_lost_job_is_found_behind_a_queue_that_is_never_empty(db, store, broker):
    lost = db.accept()
    await enqueue(store, MemoryBroker(), ROUTE, lost)
    await asyncio.sleep(0.01)
    running, waiting = db.accept(), db.accept()
    await enqueue(store, broker, ROUTE, waiting)
    db.heartbeat("w1")
    db(lifecycle.claim, running, "w1")
    await Sweep(store, broker, GatewayMetrics(), grace=0).run()
    assert await queued(broker) == [waiting, again(lost)]


async def test_a_silent_owner_loses_its_job(db, store, broker, monkeypatch):
    work = db.accept()
    db.heartbeat("w1")
    claim = db(lifecycle.claim, work, "w1")
    monkeypatch.setattr(workers, "STALE_SECONDS", -1)
    await Sweep(store, broker, GatewayMetrics(), grace=0).run()
    assert await queued(broker) == [again(work)]
    assert not db(lifecycle.finish, claim, DONE)


async def test_overdue_jobs_expire_even_without_a_broker(db, store, broker):
    waiting, running, in_time = db.accept(timeout=-1), db.accept(timeout=-9), db.accept()
    claim = db(lifecycle.claim, running, "w1")
    db(lifecycle.claim, about_to_be_ended := db.accept(timeout=-1), "w2")
    await broker.close()
    await Sweep(store, broker, GatewayMetrics()).run()
    statuses = [db.row(work).status for work in (waiting, running, in_time, about_to_be_ended)]
    assert statuses == ["expired", "expired", "queued", "running"]
    assert not db(lifecycle.finish, claim, DONE)


def test_undelivered_content_is_purged_once_it_has_ended(db):
    kept, ended, waiting = (db.accept(keep_content=keep) for keep in (True, False, False))
    for work in (kept, ended):
        db(lifecycle.cancel, work.job_id)
    for grace, left in ((30, [True, True, True]), (0, [True, False, True])):
        db(purging.purge_undelivered, grace)
        assert [bool(db(records.read_request, w.job_id)) for w in (kept, ended, waiting)] == left


async def test_a_restart_refills_the_memory_broker(db, store, broker):
    running, waiting, ended = db.accept(), db.accept(), db.accept()
    db.heartbeat("w1")
    db(lifecycle.claim, running, "w1")
    db(lifecycle.cancel, ended.job_id)
    await refill(store, broker)
    assert set(await queued(broker)) == {again(running), again(waiting)}
    assert db(workers.served_models) == {}


async def test_a_live_fleets_jobs_are_not_taken(db, store, broker):
    db.accept()
    db.heartbeat("w1")
    asyncio.get_running_loop().call_later(0.5, db.heartbeat, "w1")
    with pytest.raises(CommandError, match="Other workers"):
        await refill(store, broker)
    assert await queued(broker) == []


async def test_workers_get_time_to_be_heard_after_an_outage(db, store, broker, monkeypatch):
    def unavailable(_):
        raise StoreUnavailable

    work, sweep = db.accept(), Sweep(store, broker, GatewayMetrics(), grace=1)
    db(lifecycle.claim, work, "silent")
    await asyncio.sleep(1)
    with monkeypatch.context() as outage:
        outage.setattr(recovery, "expire_overdue", unavailable)
        with pytest.raises(StoreUnavailable):
            await sweep.run()
    for backlog in (0, 1):
        await sweep.run()
        assert await broker.backlog(Route("m", Lane.RESUMED)) == backlog
        await asyncio.sleep(1)

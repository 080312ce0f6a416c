"""What the console, the metrics and `radixq status` are made from."""

import asyncio
import threading
from datetime import timedelta

import pytest
from sqlalchemy import func, select, text

from radixq_shared.jobs import EXPIRED, Failure, Outcome, Status
from radixq_shared.messages import Work
from radixq_shared.store import StoreUnavailable, schema
from radixq_shared.store.batch import batches
from radixq_shared.store.jobs import lifecycle, records
from radixq_shared.store.reports import activity, overview
from radixq_shared.store.reports.activity import Latency
from radixq_shared.store.sql import group_commit
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_shared.store.workers import WorkerState
from tests.support.stores import DONE, ENDLESS_QUERY


def test_queues_count_each_models_unfinished_jobs(db):
    db.heartbeat("w", model="idle")
    db.complete()
    oldest, running, line = db.accept(held=True), db.accept(), db.accept(batch_id="b", held=True)
    db.accept()
    db(lifecycle.claim, running, "w")
    for work, age in ((oldest, 100), (running, 500), (line, 1000)):
        db.change(work, created_at=now(-age))
    idle, busy = db(overview.queues)
    assert idle == overview.Queue("idle")
    assert (busy.model, busy.waiting, busy.batch_waiting, busy.running) == ("m", 2, 1, 1)
    assert 100 <= busy.oldest_seconds < 500
    assert 1000 <= busy.batch_oldest_seconds < 1500


def test_the_time_before_a_retry_is_no_wait_and_no_latency(db):
    work = db.complete(Outcome(Status.EXPIRED, error=EXPIRED))
    db.change(work, created_at=now(-9000))
    assert db(records.retry, work.job_id, JOB_EVENTS_ONLY)
    [queue] = db(overview.queues)
    assert (queue.waiting, queue.oldest_seconds < 9000) == (1, True)

    db(lifecycle.finish, db(lifecycle.claim, Work(work.job_id, work.dispatch + 1), "w"), DONE)
    moment, day = db(overview.clock), timedelta(days=1)
    found = db(activity.between, moment - day, moment + day)
    assert (found.requests, found.queue) == (1, None)


def test_the_fleet_lists_workers_for_a_while_after_they_have_gone(db):
    for name, state, silence in [
        ("lost", WorkerState.READY, 60),
        ("stopped", WorkerState.STOPPED, 60),
        ("forgotten", WorkerState.READY, overview.GONE_SECONDS + 1),
        ("draining", WorkerState.DRAINING, 0),
    ]:
        db.heartbeat(name, state)
        db.silence(name, silence)
    fleet = db(overview.fleet)
    assert sorted(w.id for w in fleet) == ["draining", "lost", "stopped"]
    assert [w.state for w in fleet] == [w.id for w in fleet]
    assert [w.is_alive for w in fleet] == [True, False, False]


def test_batches_under_way_come_first(db):
    for name in ("old", "ended"):
        names = {"endpoint": "/e", "input_file_id": "f", "completion_window": "24h"}
        rest = {"key_name": None, "output_lifetime": None, "metadata": {}}
        batch = db(batches.create, batches.NewBatch(id=name, tenant="t", **names, **rest), 60)
    db(lambda connection: batches.advance(connection, batch, ended_at=now()))
    db.complete(batch_id="old")
    [progress] = db(overview.recent_batches, 1)
    assert (progress.batch.id, progress.totals.completed) == ("old", 1)


def test_todays_usage_has_the_heaviest_key_first(db):
    for key_name in ("a", "b", "b"):
        db.complete(key_name=key_name)
    db.sql("UPDATE jobs SET day = '2020-01-01' WHERE key_name = 'a' RETURNING id")
    db.complete()
    assert db(overview.usage_today) == [
        overview.KeyUsage("b", "m", 2, 20, 8, 4),
        overview.KeyUsage(None, "m", 1, 10, 4, 2),
    ]


def test_activity_is_of_the_jobs_that_ended_in_the_span(db):
    start = db(overview.clock).replace(microsecond=0) - timedelta(hours=1)
    end = start + timedelta(minutes=1)

    def ended(work, at=start, seconds=1):
        created_at = at - timedelta(seconds=seconds)
        started_at = created_at + timedelta(seconds=seconds / 10)
        db.change(work, created_at=created_at, started_at=started_at, finished_at=at, prefill_ms=7)

    for seconds in range(1, 21):
        ended(db.complete(), seconds=seconds)
    ended(db.complete(batch_id="b"), seconds=9000)
    ended(db.complete(), at=end)
    ended(db.complete(Outcome(Status.EXPIRED, error=EXPIRED)), seconds=9000)
    ended(db.complete(Outcome(Status.FAILED, error=Failure(400, "invalid_image", ""))))

    found = db(activity.between, start, end)
    assert (found.requests, found.failures, found.completion_tokens) == (23, 1, 42)
    assert found.cached_tokens / found.prompt_tokens == 0.4
    assert found.queue == Latency(1000, 1900)
    assert found.first_token == Latency(1007, 1907)
    assert found.total == Latency(10_000, 19_000)
    quiet = db(activity.between, start - timedelta(minutes=1), start)
    assert (quiet.requests, quiet.prompt_tokens, quiet.total) == (0, 0, None)


async def test_a_slow_look_is_stopped(store, monkeypatch):
    monkeypatch.setattr(group_commit, "BROWSE_SECONDS", 0.05)
    with pytest.raises(StoreUnavailable):
        await store.browse(lambda connection: connection.scalar(text(ENDLESS_QUERY)))
    long = ENDLESS_QUERY.replace("FROM n)", "FROM n WHERE i < 500000)")
    assert await store.read(lambda connection: connection.scalar(text(long))) == 500_000


async def test_no_request_waits_behind_an_operator(store):
    done = threading.Event()
    looks = [asyncio.create_task(store.browse(lambda _: done.wait(30))) for _ in range(4)]
    await asyncio.sleep(0)
    assert await store.read(lambda c: c.scalar(select(func.count()).select_from(schema.jobs))) == 0
    done.set()
    assert all(await asyncio.gather(*looks))

"""Feeds, whose events may be late or lost, and the one poll that they share."""

from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from sqlalchemy import event

from radixq_gateway.jobs import feeds as module
from radixq_gateway.jobs.feed import MAX_DELTAS_AT_ONCE
from radixq_gateway.jobs.feeds import DELTAS_PER_POLL, Feeds, Source
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import MemoryBroker
from radixq_shared.deltas import Delta
from radixq_shared.ids import new_id
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.messages import Checkpointed, Ended, Events, Progress
from radixq_shared.store.jobs import checkpoints, lifecycle, purging, recovery
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.stores import REQUEST

STREAM = replace(REQUEST, stream=True)
ATTACHED = {"on_queued": lambda feed: None}


@pytest.fixture
def broker():
    return MemoryBroker()


@pytest.fixture
async def feeds(store, broker):
    feeds = Feeds(store, broker, Background())
    await feeds.start()
    return feeds


@pytest.fixture
def send(feeds, broker):
    return lambda *events: broker.send(feeds.inbox, messages.encode(Events(list(events))))


def running(db):
    return db(lifecycle.claim, db.accept(request=STREAM, idempotency_key=new_id("")), "w")


def delta(offset, letter, choice=0):
    return Delta(choice, offset, [ord(letter)], letter)


def outcome(*texts):
    return Outcome(Status.COMPLETED, [Choice(t, [*map(ord, t)], None, "stop") for t in texts])


async def texts(feed):
    return [delta.text for delta in await feed.next_deltas()]


async def test_a_poll_costs_two_queries_for_any_number_of_streams(db, feeds):
    claims = [running(db) for _ in range(40)]
    for number, claim in enumerate(claims):
        db(checkpoints.write, claim.job_id, 1, 0, [delta(0, chr(ord("0") + number))])
    statements = []
    event.listen(db.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
    with ExitStack() as stack:
        followed = [stack.enter_context(feeds.follow(c.job_id, Source.CHECKPOINTS)) for c in claims]
        await feeds.poll()
    assert [await texts(feed) for feed in followed] == [[chr(ord("0") + n)] for n in range(40)]
    assert len([each for each in statements if "SELECT" in each]) == 2


async def test_checkpoints_keep_their_order_when_events_are_lost(db, feeds, send):
    job_id = (claim := running(db)).job_id
    rows = [[delta(0, "a")], [delta(0, "x", 1)], [delta(1, "b")], [delta(1, "y", 1)]]
    with feeds.follow(job_id, Source.CHECKPOINTS, **ATTACHED) as feed:
        for position, row in enumerate(rows):
            db(checkpoints.write, job_id, 1, position, row)
        db(lifecycle.finish, claim, outcome("ab", "xy"))
        send(
            *(Checkpointed(job_id, at, rows[at]) for at in (0, 2)),
            Ended(job_id, outcome("ab", "xy")),
        )
        await feeds.poll()
    assert await texts(feed) == ["a", "x", "b", "y", "", ""]


async def test_an_attached_stream_is_told_of_checkpoints_without_a_query(db, feeds, send):
    with feeds.follow(job_id := running(db).job_id, Source.CHECKPOINTS, **ATTACHED) as feed:
        send(Checkpointed(job_id, 0, [delta(0, "a")]), Checkpointed(job_id, 1, [delta(1, "b")]))
        assert [each.text for each in await feed.next_deltas()] == ["a", "b"]


async def test_replays_share_a_budget_and_go_no_faster_than_their_clients(db, feeds):
    claim, length = running(db), DELTAS_PER_POLL
    for start in range(0, length, 128):
        db(checkpoints.write, claim.job_id, 1, start, [delta(start + i, "a") for i in range(128)])
    db(lifecycle.finish, claim, outcome("a" * length))
    with ExitStack() as stack:
        reader, *stalled = (
            stack.enter_context(feeds.follow(claim.job_id, Source.CHECKPOINTS)) for _ in range(8)
        )
        await feeds.poll()
        assert sum(feed.position for feed in (reader, *stalled)) == DELTAS_PER_POLL
        received = []
        while len(received) <= length:
            await feeds.poll()
            received += await texts(reader)
    assert received == ["a"] * length + [""]
    assert {feed.position for feed in stalled} == {DELTAS_PER_POLL // 8}
    assert DELTAS_PER_POLL // 8 > MAX_DELTAS_AT_ONCE


async def test_checkpoints_of_several_attempts_are_read_in_order(db, feeds):
    first = running(db)
    db(checkpoints.write, first.job_id, 1, 0, [delta(0, "a")])
    _, work = db(lifecycle.release, first, False)
    db(checkpoints.write, first.job_id, db(lifecycle.claim, work, "w").attempt, 1, [delta(1, "b")])
    with feeds.follow(first.job_id, Source.CHECKPOINTS) as feed:
        await feeds.poll()
    assert await texts(feed) == ["a", "b"]


async def test_a_job_that_cannot_be_read_fails_only_its_own_feed(db, feeds):
    unreadable, sound = running(db).job_id, db.complete().job_id
    db(checkpoints.write, unreadable, 1, 0, [Delta(0, 0, [1], "a", finish_reason="unknown")])
    with (
        feeds.follow(unreadable, Source.CHECKPOINTS) as a,
        feeds.follow(sound, Source.OUTCOME) as b,
    ):
        await feeds.poll()
    assert (a.failure.code, b.outcome.status) == ("internal_error", Status.COMPLETED)


async def test_the_stored_outcome_waits_for_tokens_that_still_arrive(db, feeds, send, monkeypatch):
    monkeypatch.setattr(module, "FULL_POLL_SECONDS", 0)
    job_id = (claim := running(db)).job_id
    db(lifecycle.finish, claim, outcome("abcde"))
    with feeds.follow(job_id, Source.WORKER, **ATTACHED) as feed:
        for offset, letter in enumerate("abc"):
            await feeds.poll()
            send(Progress(job_id, 1, delta(offset, letter)))
        await feeds.poll()
        assert not feed.is_over
        await feeds.poll()
    assert await texts(feed) == ["a", "b", "c", "de"]


async def test_a_feed_whose_job_has_gone_says_why(db, feeds):
    purged, withdrawn = db.complete().job_id, running(db).job_id
    db(purging.purge, [purged], JOB_EVENTS_ONLY)
    assert db(recovery.withdraw, withdrawn) == "w"
    with feeds.follow(purged, Source.OUTCOME) as a, feeds.follow(withdrawn, Source.OUTCOME) as b:
        await feeds.poll()
    assert (a.failure.status, b.failure.status) == (410, 503)


def test_checkpoints_that_share_a_statement_are_fenced_one_by_one(db):
    current, stale, ended = (running(db) for _ in range(3))
    db(lifecycle.finish, ended, outcome("a"))
    given = [(current.job_id, 1), (stale.job_id, 0), (ended.job_id, 1)]
    calls = [checkpoints.Checkpoint(*each, 0, [delta(0, "\0")]) for each in given]
    assert db(checkpoints.write_all, calls) == [True, False, False]
    assert [len(db(checkpoints.read, job_id)) for job_id, _ in given] == [1, 0, 0]

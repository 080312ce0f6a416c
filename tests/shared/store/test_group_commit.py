"""Writes that wait together share a commit, and those of one kind a statement."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError

from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.messages import Work
from radixq_shared.store.jobs import lifecycle, records
from radixq_shared.store.sql import json_rows, pacing
from radixq_shared.store.sql.pacing import Pacer
from tests.support.stores import DONE, new_job


@asynccontextmanager
async def writer_held(store):
    entered, released = threading.Event(), threading.Event()
    holding = asyncio.create_task(store.write(lambda _: entered.set() or released.wait()))
    await asyncio.to_thread(entered.wait)
    yield
    await asyncio.sleep(0)
    released.set()
    await holding


async def as_one_group(store, *calls):
    async with writer_held(store):
        answers = asyncio.gather(*(store.write(*call) for call in calls), return_exceptions=True)
    return await answers


async def test_one_bad_write_does_not_fail_its_group(db, store):
    twice, others = new_job(), [new_job() for _ in range(30)]
    calls = [(lifecycle.accept, job) for job in (twice, *others, twice)]
    *accepted, refused = await as_one_group(store, *calls)
    assert isinstance(refused, IntegrityError)
    assert not any(isinstance(result, Exception) for result in accepted)
    assert db.sql("SELECT count(*) FROM request_log") == [(31,)]


async def test_a_write_outlives_its_caller_and_keeps_its_place(db, store):
    job = new_job()
    accepting = asyncio.create_task(store.write(lifecycle.accept, job))
    await asyncio.sleep(0)
    accepting.cancel()
    await store.write(lifecycle.cancel, job.id)
    assert db.row(Work(job.id, 1)).status == "cancelled"


async def test_many_jobs_take_as_few_statements_as_one_and_keep_what_is_theirs(
    db, store, monkeypatch
):
    await store.write(lambda _: None)  # a store's first commit also tidies the ledger
    statements = []
    event.listen(db.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))

    async def lives(count):
        statements.clear()
        new = [new_job(tenant=f"tenant {number}") for number in range(count)]
        outcomes = [Outcome(Status.COMPLETED, [Choice(j.id, [], None, "stop")]) for j in new]
        await as_one_group(store, *((lifecycle.accept, job) for job in new))
        claims = await as_one_group(
            store, *((lifecycle.claim, Work(job.id, 1), "w") for job in new)
        )
        results = zip(claims, outcomes, strict=True)
        assert all(await as_one_group(store, *((lifecycle.finish, *result) for result in results)))
        taken = len(statements)
        assert [(c.job_id, c.tenant) for c in claims] == [(job.id, job.tenant) for job in new]
        assert [db(records.read, job.id).outcome for job in new] == outcomes
        return taken

    assert await lives(40) == (fewest := await lives(1))
    monkeypatch.setattr(json_rows, "MAX_CHARACTERS", 2000)
    assert fewest + 4 < await lives(40) < 40 * fewest / 2


async def test_each_claim_in_a_statement_is_judged_by_itself(db, store):
    free, stale, taken, lost, doubled = (db.accept() for _ in range(5))
    for work in (taken, lost):
        db(lifecycle.claim, work, "other")
    claims = await as_one_group(
        store,
        (lifecycle.claim, Work(stale.job_id, 2), "w"),
        (lifecycle.claim, taken, "w"),
        (lifecycle.claim, free, "w"),
        (lifecycle.claim, lost, "w", "", 1),
        (lifecycle.claim, doubled, "w"),
        (lifecycle.claim, doubled, "w"),
    )
    assert [claim and claim.attempt for claim in claims] == [None, None, 1, 2, 1, None]
    assert [db.row(work).worker for work in (stale, taken, free, lost)] == [None, "other", "w", "w"]


async def test_a_fenced_result_is_refused_in_the_statement_that_stores_its_successors(db, store):
    work, late = db.accept(), Outcome(Status.COMPLETED)
    first = db(lifecycle.claim, work, "w")
    second = db(lifecycle.claim, work, "w", "", 1)
    results = [
        (lifecycle.finish, first, late),
        (lifecycle.finish, second, DONE),
        (lifecycle.finish, first, late),
    ]
    assert await as_one_group(store, *results) == [False, True, False]
    assert db(records.read, work.job_id).outcome == DONE


@pytest.mark.parametrize(("cores", "share"), [(2, 0.05), (8, 0.2), (64, 0.4)])
def test_the_writer_rests_only_while_it_is_over_its_share(cores, share):
    pacer, now, used, rests = Pacer(cores), 0.0, 0.0, []
    for _ in range(1000):  # commits of 1 ms, one after another
        now, used = now + 0.001, used + 0.001
        rests.append(pacer.rest(now, used))
        now += rests[-1]
    assert not any(rests[:40])
    assert max(rests) <= pacing.MAX_REST_SECONDS
    assert used / now == pytest.approx(share, rel=0.1)
    assert pacer.rest(now + 0.1, used + 0.001) == 0

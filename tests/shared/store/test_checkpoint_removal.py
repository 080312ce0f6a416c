"""A job's checkpoints go when it ends, unless a client can still resume its stream."""

from msgspec.structs import replace

from radixq_gateway.fleet import leftovers
from radixq_gateway.fleet.leftovers import LeftoverCheckpoints
from radixq_shared.deltas import Delta
from radixq_shared.jobs import CANCELLED, EXPIRED, JobRequest, Outcome, Sampling, Status, TextPrompt
from radixq_shared.messages import Work
from radixq_shared.store.jobs import checkpoints, lifecycle
from radixq_shared.store.schema import jobs
from radixq_shared.store.sql.clock import now
from tests.support.stores import DONE, new_job

PLAIN = JobRequest([TextPrompt('"stream":true')], Sampling())
STREAM = replace(PLAIN, stream=True)
# Each kind of job's request, whether it has an Idempotency-Key, and the gateway that waits for it.
KINDS = {
    "plain": (PLAIN, False, "gateway"),
    "keyed": (PLAIN, True, "gateway"),
    "detached": (PLAIN, False, None),
    "stream": (STREAM, False, "gateway"),
    "keyed-stream": (STREAM, True, "gateway"),
    "background-stream": (STREAM, False, None),
}
RESUMABLE = {"keyed-stream", "background-stream"}


def start_one_of_each(db):
    claims = []
    for id, (request, has_key, gateway) in KINDS.items():
        job = new_job(id=id, request=request, idempotency_key=id if has_key else None)
        db(lifecycle.accept, job, gateway)
        claims.append(db(lifecycle.claim, Work(id, lifecycle.FIRST_DISPATCH), "w"))
        db(checkpoints.write, id, 1, 0, [Delta(0, 0, [7], "a")])
    return claims


def owners(db):
    return {row.job_id for row in db.sql("SELECT job_id FROM checkpoints")}


def test_they_go_with_the_commit_of_the_outcome(db):
    for claim in start_one_of_each(db):
        assert db(lifecycle.finish, claim, DONE)
    assert owners(db) == RESUMABLE


def test_they_stay_for_a_later_attempt_and_count_as_its_usage(db):
    first = start_one_of_each(db)
    second = [db(lifecycle.retry_after_crash, claim) for claim in first]
    assert not any(db(lifecycle.finish, claim, DONE) for claim in first)
    assert owners(db) == set(KINDS)
    for claim in second:
        assert db(lifecycle.finish, claim, Outcome(Status.CANCELLED, error=CANCELLED))
    assert owners(db) == RESUMABLE
    assert db.sql("SELECT DISTINCT completion_tokens FROM jobs") == [(1,)]


def test_they_go_when_a_job_is_ended_from_outside(db):
    start_one_of_each(db)
    db(lifecycle.end_where, jobs.c.id.in_(KINDS), Outcome(Status.EXPIRED, error=EXPIRED))
    assert owners(db) == RESUMABLE
    assert db.sql("SELECT DISTINCT completion_tokens FROM jobs") == [(1,)]


async def test_a_gateway_removes_those_that_an_earlier_release_left(db, store, monkeypatch):
    monkeypatch.setattr(leftovers, "JOBS_PER_STEP", 2)
    start_one_of_each(db)
    ending = jobs.update().where(jobs.c.id != "keyed").values(status="completed", finished_at=now())
    db(lambda connection: connection.execute(ending))
    leftover = LeftoverCheckpoints(store)
    for _ in range(4):
        await leftover.remove_some()
    assert owners(db) == RESUMABLE | {"keyed"}

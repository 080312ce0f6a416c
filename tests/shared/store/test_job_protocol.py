"""Accept, claim, finish and cancel, on both databases."""

from concurrent.futures import ThreadPoolExecutor

from radixq_shared.deltas import Delta
from radixq_shared.jobs import CANCELLED, JobRequest, Outcome, Sampling, Status, TextPrompt
from radixq_shared.messages import Work
from radixq_shared.store import workers
from radixq_shared.store.jobs import checkpoints, images, lifecycle, purging, records
from radixq_shared.store.sql.json_rows import MAX_CHARACTERS
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_shared.store.workers import Ownership, WorkerState
from tests.support.stores import DONE, REQUEST, new_job


def test_a_jobs_life(db):
    work = db.accept(metadata={"k": "\0"})
    assert (db.row(work).status, db(records.read, work.job_id).outcome) == ("queued", None)
    claim = db(lifecycle.claim, work, "w1")
    assert (claim.attempt, claim.request, claim.reply_to) == (1, REQUEST, "gateway")
    assert db(records.read, work.job_id).status == Status.RUNNING
    assert db(lifecycle.finish, claim, DONE, 1234.0)

    stored, row = db(records.read, work.job_id), db.row(work)
    assert (stored.outcome, stored.metadata) == (DONE, {"k": "\0"})
    assert (row.status, row.worker, row.attempts) == ("completed", "w1", 1)
    assert (row.prompt_tokens, row.cached_tokens, row.completion_tokens) == (10, 4, 2)
    assert 0 <= row.queue_ms <= row.total_ms < 10_000
    assert row.first_token_ms == row.queue_ms + 1234
    assert db(records.read, work.job_id).finished_at


def test_stale_messages_and_ended_jobs_cannot_be_claimed(db):
    work = db.accept()
    assert db(lifecycle.claim, Work(work.job_id, 2), "w1") is None
    assert db(lifecycle.claim, Work("unknown", 1), "w1") is None
    db(lifecycle.finish, db(lifecycle.claim, work, "w1"), DONE)
    assert db(lifecycle.claim, work, "w2") is None


def test_a_redelivery_fences_the_first_owner(db):
    work = db.accept()
    first = db(lifecycle.claim, work, "w1")
    assert (db(lifecycle.claim, work, "w2"), db(lifecycle.running_attempt, work)) == (None, 1)
    second = db(lifecycle.claim, work, "w2", "", 1)
    assert db(lifecycle.claim, work, "late", "", 1) is None
    assert (db.heartbeat("w1"), db.heartbeat("w2")) == (
        {},
        {work.job_id: Ownership(2, False, False)},
    )
    assert not db(lifecycle.finish, first, Outcome(Status.COMPLETED))
    assert db(lifecycle.release, first, False) is None
    assert db(lifecycle.finish, second, DONE)
    assert not db(lifecycle.finish, second, Outcome(Status.COMPLETED))
    assert db(records.read, work.job_id).outcome == DONE


def test_a_gateway_that_answers_too_late_writes_no_checkpoint(db):
    work, deltas = db.accept(), [Delta(0, 0, [5], "a")]
    claim = db(lifecycle.claim, work, "w1")
    db(lifecycle.detach, work.job_id, claim.attempt - 1)
    assert not db(lifecycle.is_detached, claim)
    db(lifecycle.detach, work.job_id, claim.attempt)
    db(checkpoints.hand_over, work.job_id, claim.attempt, deltas)
    assert db(checkpoints.read, work.job_id) == []


def test_racing_owners_store_one_result(db):
    def attempt(work):
        claim = db(lifecycle.claim, work, "w")
        return bool(claim and db(lifecycle.finish, claim, DONE))

    works = [db.accept() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(attempt, [work for work in works for _ in range(4)])) == 20


def test_release_counts_crashes_apart_from_attempts(db):
    work = db.accept()
    for crashed in (True, False):
        claim = db(lifecycle.claim, work, "w1")
        stale, (route, work) = work, db(lifecycle.release, claim, crashed)
        assert not db(lifecycle.finish, claim, DONE)
        assert db(lifecycle.claim, stale, "w2") is None
        assert route == ("m", "resumed")
    claim = db(lifecycle.claim, work, "w2")
    assert (claim.attempt, claim.crashes) == (3, 1)


def test_a_suspect_stays_with_its_worker_under_a_new_attempt(db):
    work = db.accept()
    first = db(lifecycle.claim, work, "w1")
    second = db(lifecycle.retry_after_crash, first)
    assert (second.attempt, second.crashes) == (2, 1)
    assert not db(lifecycle.finish, first, DONE)
    db(lifecycle.claim, work, "w2", "", second.attempt)
    assert db(lifecycle.retry_after_crash, second) is None


def test_cancelling_a_queued_job_ends_it(db):
    work = db.accept()
    assert db(lifecycle.cancel, work.job_id) is None
    assert (db.row(work).status, db.row(work).error_code) == ("cancelled", "cancelled")
    assert db(records.read, work.job_id).outcome.error == CANCELLED
    assert db(lifecycle.claim, work, "w1") is None


def test_cancelling_a_running_job_flags_it(db):
    work = db.accept()
    db(lifecycle.claim, work, "w1")
    assert db(lifecycle.cancel, work.job_id) == "w1"
    assert db.heartbeat("w1") == {work.job_id: Ownership(1, True, False)}
    claim = db(lifecycle.claim, work, "w2", "", 1)
    assert claim.cancel_requested
    db(lifecycle.finish, claim, DONE)
    assert db(lifecycle.cancel, work.job_id) is None
    assert db.row(work).status == "completed"


def test_an_image_is_stored_once_and_goes_with_its_last_job(db):
    first, second = db.accept(images={"a": b"A", "b": b"B"}), db.accept(images={"b": b"B"})
    db(purging.purge, [first.job_id], JOB_EVENTS_ONLY)  # it has not ended, so this does nothing
    assert db(images.read, ["a", "b"]) == {"a": b"A", "b": b"B"}
    for work, left in ((first, {"b": b"B"}), (second, {})):
        db(lifecycle.cancel, work.job_id)
        db(purging.purge, [work.job_id], JOB_EVENTS_ONLY)
        assert (db(images.read, ["a", "b"]), db(records.read_request, work.job_id)) == (left, None)
        assert db.row(work).status == "cancelled"


def test_a_model_is_available_while_a_worker_is_ready(db, monkeypatch):
    def available():
        return {name: model.available for name, model in db(workers.served_models).items()}

    db.heartbeat("w1")
    db.heartbeat("w2", WorkerState.STOPPED)
    db.heartbeat("w3", WorkerState.DRAINING, model="other")
    assert available() == {"m": True, "other": False}
    monkeypatch.setattr(workers, "STALE_SECONDS", -1)
    assert available() == {"m": False, "other": False}


def test_a_large_request_is_stored_whole(db):
    request = JobRequest([TextPrompt('é"\n' * MAX_CHARACTERS)], Sampling())
    db(lifecycle.accept, job := new_job(request=request))
    assert db(lifecycle.claim, Work(job.id, lifecycle.FIRST_DISPATCH), "w").request == request

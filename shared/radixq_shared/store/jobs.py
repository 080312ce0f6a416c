"""The job protocol: accept, claim, finish and cancel.

Each change of state is one conditional UPDATE, so any number of processes may race. `dispatch`
voids old messages, and `attempts` fences old owners.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, update

from radixq_shared.jobs import CANCELLED, DEFAULT_TENANT, Failure, JobRequest, Outcome, Status
from radixq_shared.messages import Work
from radixq_shared.store import images
from radixq_shared.store.clock import now
from radixq_shared.store.schema import job_contents, jobs

FIRST_DISPATCH = 1
UNFINISHED = jobs.c.finished_at.is_(None)


@dataclass(frozen=True, kw_only=True)
class NewJob:
    id: str
    endpoint: str
    model: str
    request: JobRequest
    images: dict[str, bytes] = field(default_factory=dict)  # by SHA-256
    metadata: dict[str, str] = field(default_factory=dict)
    keep_content: bool = True
    tenant: str = DEFAULT_TENANT


@dataclass(frozen=True)
class Claim:
    job_id: str
    attempt: int
    tenant: str
    reply_to: str | None
    cancel_requested: bool
    crashes: int
    request: JobRequest


@dataclass(frozen=True)
class StoredJob:
    id: str
    endpoint: str
    model: str
    created_at: datetime
    keep_content: bool
    metadata: dict[str, str]
    outcome: Outcome | None


# The statements that every request runs are built once: building costs more than running them.
_THIS_JOB = jobs.c.id == bindparam("job")
_THIS_DISPATCH = _THIS_JOB & (jobs.c.dispatch == bindparam("expected_dispatch"))
_THIS_ATTEMPT = (
    _THIS_JOB & (jobs.c.attempts == bindparam("attempt")) & (jobs.c.status == Status.RUNNING)
)
_ACCEPT = (
    insert(jobs)
    .values(created_at=now(), dispatched_at=now(), deadline=now(bindparam("timeout")))
    .returning(jobs.c.created_at)
)
_ACCEPT_CONTENT = insert(job_contents)
_CONFIRM = update(jobs).where(_THIS_DISPATCH).values(confirmed=True)
_CLAIM = (
    update(jobs)
    .where(_THIS_DISPATCH, UNFINISHED)
    .values(status=Status.RUNNING, attempts=jobs.c.attempts + 1, started_at=now())
    .returning(
        jobs.c.attempts, jobs.c.tenant, jobs.c.reply_to, jobs.c.cancel_requested, jobs.c.crashes
    )
)
_FINISH = update(jobs).where(_THIS_ATTEMPT).values(finished_at=now())
_READ_REQUEST = select(job_contents.c.request).where(job_contents.c.job_id == bindparam("job"))
_WRITE_OUTCOME = update(job_contents).where(job_contents.c.job_id == bindparam("job"))


def accept(connection: Connection, job: NewJob, reply_to: str | None, timeout: float) -> datetime:
    """Store a job with its images, and return when it was created."""
    created_at: datetime = connection.execute(
        _ACCEPT,
        {
            "timeout": timeout,
            "id": job.id,
            "tenant": job.tenant,
            "endpoint": job.endpoint,
            "model": job.model,
            "status": Status.QUEUED,
            "reply_to": reply_to,
            "dispatch": FIRST_DISPATCH,
            "confirmed": False,
            "attempts": 0,
            "crashes": 0,
            "cancel_requested": False,
            "images": len(job.request.images),
        },
    ).scalar_one()
    content = {"request": _json(job.request), "metadata": _json(job.metadata)}
    connection.execute(_ACCEPT_CONTENT, {"job_id": job.id, "keep": job.keep_content} | content)
    images.attach(connection, job.id, job.images)
    return created_at


def confirm(connection: Connection, work: Work) -> None:
    """Note that the broker has the message, so that the sweep need not publish it again."""
    connection.execute(_CONFIRM, {"job": work.job_id, "expected_dispatch": work.dispatch})


def claim(connection: Connection, work: Work, worker: str) -> Claim | None:
    """Become the job's owner, unless the message is stale or the job has ended.

    A running job can be claimed: its message comes again only when the broker has lost the owner.
    """
    values = {"job": work.job_id, "expected_dispatch": work.dispatch, "worker": worker}
    row = connection.execute(_CLAIM, values).one_or_none()
    if row is None:
        return None
    stored = connection.execute(_READ_REQUEST, {"job": work.job_id}).scalar_one()
    request = msgspec.json.decode(stored, type=JobRequest)
    return Claim(
        work.job_id,
        row.attempts,
        row.tenant,
        row.reply_to,
        row.cancel_requested,
        row.crashes,
        request,
    )


def finish(
    connection: Connection, claim: Claim, outcome: Outcome, prefill_ms: float | None = None
) -> bool:
    """Store the outcome if the attempt is still the job's latest, and say whether it was."""
    values = {"job": claim.job_id, "attempt": claim.attempt, "prefill_ms": prefill_ms}
    if not connection.execute(_FINISH, values | _summary(outcome)).rowcount:
        return False
    connection.execute(_WRITE_OUTCOME, {"job": claim.job_id, "outcome": _json(outcome)})
    return True


def release(connection: Connection, claim: Claim, crashed: bool) -> Work | None:
    """Give a job back unfinished. Returns the message to publish, if the job was still ours."""
    dispatch = connection.scalar(
        update(jobs)
        .where(_THIS_ATTEMPT)
        .values(crashes=jobs.c.crashes + int(crashed), **next_dispatch())
        .returning(jobs.c.dispatch),
        {"job": claim.job_id, "attempt": claim.attempt},
    )
    return None if dispatch is None else Work(claim.job_id, dispatch)


def cancel(connection: Connection, job_id: str) -> str | None:
    """End a queued job, or flag a running one and return its worker, which stores the usage."""
    row = connection.execute(
        update(jobs)
        .where(jobs.c.id == job_id, UNFINISHED)
        .values(cancel_requested=True)
        .returning(jobs.c.status, jobs.c.worker)
    ).one_or_none()
    if row is None:
        return None
    if row.status == Status.RUNNING:
        return str(row.worker)
    end_where(connection, jobs.c.id == job_id, Outcome(Status.CANCELLED, error=CANCELLED))
    return None


def give_up(connection: Connection, work: Work, failure: Failure) -> None:
    """Fail a job that a worker could not even claim or finish."""
    current = (jobs.c.id == work.job_id) & (jobs.c.dispatch == work.dispatch)
    end_where(connection, current, Outcome(Status.FAILED, error=failure))


def end_where(connection: Connection, condition: ColumnElement[bool], outcome: Outcome) -> int:
    """End jobs from outside, and count them. Their owners find out at the next heartbeat."""
    ended = connection.scalars(
        update(jobs)
        .where(condition, UNFINISHED)
        .values(finished_at=now(), **_summary(outcome))
        .returning(jobs.c.id)
    ).all()
    if ended:
        connection.execute(_WRITE_OUTCOME, [{"job": id, "outcome": _json(outcome)} for id in ended])
    return len(ended)


def next_dispatch() -> dict[str, Any]:
    """The column values that put a job back in the queue, under a message yet to be published."""
    return {
        "status": Status.QUEUED,
        "worker": None,
        "dispatch": jobs.c.dispatch + 1,
        "confirmed": False,
        "dispatched_at": now(),
    }


def read(connection: Connection, job_id: str) -> StoredJob | None:
    """The job, unless it is unknown or its content has been purged."""
    row = connection.execute(
        select(jobs.c.endpoint, jobs.c.model, jobs.c.created_at)
        .add_columns(job_contents.c.keep, job_contents.c.metadata, job_contents.c.outcome)
        .join_from(jobs, job_contents)
        .where(jobs.c.id == job_id)
    ).one_or_none()
    if row is None:
        return None
    metadata = msgspec.json.decode(row.metadata, type=dict[str, str])
    outcome = msgspec.json.decode(row.outcome, type=Outcome) if row.outcome else None
    return StoredJob(job_id, row.endpoint, row.model, row.created_at, row.keep, metadata, outcome)


def unfinished(connection: Connection, reply_to: str) -> dict[str, Status]:
    """The status of each of one gateway's jobs that has not ended."""
    rows = connection.execute(
        select(jobs.c.id, jobs.c.status).where(UNFINISHED, jobs.c.reply_to == reply_to)
    )
    return {row.id: Status(row.status) for row in rows}


def _summary(outcome: Outcome) -> dict[str, Any]:
    error_code = outcome.error.code if outcome.error else None
    usage = msgspec.structs.asdict(outcome.usage)
    return {"status": outcome.status, "error_code": error_code, **usage}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""What a job has produced so far, for its next attempt and for those who follow it.

A row replaces whatever earlier rows hold from its position on. A worker's rows each add to the
last, and a gateway's holds all that its client has been given.

The rows go when their job ends, except those of a stream that a client can resume. That stream is
made from them for as long as the job is stored.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    delete,
    exists,
    func,
    select,
    update,
)

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Status
from radixq_shared.store.jobs.attempts import THIS_ATTEMPT, Claim
from radixq_shared.store.schema import checkpoints, job_contents, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert
from radixq_shared.store.sql.json_rows import json_rows, portions

_NEXT_OWNER = select(func.min(checkpoints.c.job_id)).where(
    checkpoints.c.job_id > bindparam("after")
)


class Checkpoint(NamedTuple):
    job_id: str
    attempt: int
    position: int
    deltas: list[Delta]


def write_all(connection: Connection, written: Sequence[Checkpoint]) -> list[bool]:
    """Store each job's deltas and return True, unless the job has ended or has a later attempt."""
    rows = [each._asdict() | {"deltas": codec.encode(each.deltas)} for each in written]
    insert = upsert(connection, checkpoints).from_select(
        Checkpoint._fields, _fenced(connection.dialect.name)
    )
    statement = insert.on_conflict_do_update(
        index_elements=checkpoints.primary_key, set_={"deltas": insert.excluded.deltas}
    ).returning(checkpoints.c.job_id, checkpoints.c.attempt)
    stored = {
        (job_id, attempt)
        for some in portions(rows)
        for job_id, attempt in connection.execute(statement, {"given": codec.encode(rows[some])})
    }
    return [(each.job_id, each.attempt) in stored for each in written]


def write(
    connection: Connection, job_id: str, attempt: int, position: int, deltas: list[Delta]
) -> None:
    write_all(connection, [Checkpoint(job_id, attempt, position, deltas)])


def hand_over(connection: Connection, job_id: str, attempt: int, deltas: list[Delta]) -> None:
    """Store a gateway's deltas, unless the worker has stopped waiting and writes its own."""
    attached = select(jobs.c.id).where(THIS_ATTEMPT, jobs.c.reply_to.is_not(None))
    if connection.scalar(attached.with_for_update(read=True), {"job": job_id, "attempt": attempt}):
        write(connection, job_id, attempt, 0, deltas)


def read(connection: Connection, job_id: str) -> list[Delta]:
    rows = connection.execute(
        select(checkpoints.c.position, checkpoints.c.deltas)
        .where(checkpoints.c.job_id == job_id)
        .order_by(checkpoints.c.attempt, checkpoints.c.position)
    )
    deltas: list[Delta] = []
    for row in rows:
        if row.position <= len(deltas):  # or a row before it is missing
            deltas[row.position :] = codec.decode(row.deltas, list[Delta])
    return deltas


def is_handed_over(connection: Connection, claim: Claim) -> bool:
    return bool(connection.scalar(select(exists().where(_of_attempt(claim)))))


def handed_over(connection: Connection, claim: Claim) -> list[Delta] | None:
    """What a gateway has written for this attempt, if it has."""
    stored = connection.scalar(select(checkpoints.c.deltas).where(_of_attempt(claim)))
    return None if stored is None else codec.decode(stored, list[Delta])


def start_over(connection: Connection, claim: Claim, fingerprint: str) -> None:
    """Drop tokens that another model made."""
    values = {"job": claim.job_id, "attempt": claim.attempt, "fingerprint": fingerprint}
    if connection.execute(update(jobs).where(THIS_ATTEMPT), values).rowcount:
        discard(connection, claim.job_id)


def discard(connection: Connection, job_id: str) -> None:
    connection.execute(delete(checkpoints).where(checkpoints.c.job_id == job_id))


def is_replayable(claim: Claim) -> bool:
    """Whether a client may read the job's checkpoints after its end."""
    return claim.request.stream and (claim.is_resumable or claim.reply_to is None)


def needless(connection: Connection, job_ids: Collection[str]) -> Sequence[str]:
    """Those of these jobs that have ended, and have checkpoints that nobody can read."""
    # As `is_replayable`. JSON escapes the quotes in a prompt, so no prompt can match.
    is_stream = exists().where(
        job_contents.c.job_id == jobs.c.id, job_contents.c.request.contains('"stream":true')
    )
    can_resume = jobs.c.idempotency_key.is_not(None) | jobs.c.reply_to.is_(None)
    has_some = exists().where(checkpoints.c.job_id == jobs.c.id)
    ended = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.finished_at.is_not(None))
    return connection.scalars(ended.where(has_some, ~(can_resume & is_stream))).all()


def discard_needless(connection: Connection, job_ids: Collection[str]) -> None:
    for job_id in needless(connection, job_ids):
        discard(connection, job_id)


def next_owners(connection: Connection, after: str, limit: int) -> list[str]:
    """The next jobs, by id, that have checkpoints. Each takes one step in the index."""
    owners = [after]
    while len(owners) <= limit and (owner := connection.scalar(_NEXT_OWNER, {"after": owners[-1]})):
        owners.append(owner)
    return owners[1:]


def _of_attempt(claim: Claim) -> ColumnElement[bool]:
    return (checkpoints.c.job_id == claim.job_id) & (checkpoints.c.attempt == claim.attempt)


@cache
def _fenced(dialect: str) -> Select[*tuple[Any, ...]]:
    """The given rows whose attempts still run. The lock makes a claim wait for a write that has
    passed this fence, so the next attempt reads that write."""
    types = {name: checkpoints.c[name].type for name in Checkpoint._fields}
    given = json_rows(dialect, "given", types)
    is_current = (jobs.c.attempts == given.c.attempt) & (jobs.c.status == Status.RUNNING)
    query = select(given).where(jobs.c.id == given.c.job_id, is_current)
    return query.with_for_update(read=True, of=jobs)

"""What a job has produced so far, for its next attempt and for those who follow it.

A row replaces whatever earlier rows hold from its position on. A worker's rows each add to the
last, and a gateway's holds all that its client has been given.
"""

from sqlalchemy import Connection, delete, select, update

from radixq_shared.deltas import Delta
from radixq_shared.store.jobs.attempts import THIS_ATTEMPT, Claim
from radixq_shared.store.schema import checkpoints, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert

# The lock makes a claim wait for a write that has passed this fence, so it then reads that write.
_FENCE = select(jobs.c.id).where(THIS_ATTEMPT).with_for_update(read=True)


def write(
    connection: Connection, job_id: str, attempt: int, position: int, deltas: list[Delta]
) -> None:
    """Store deltas, unless the job has ended or has a later attempt."""
    if connection.scalar(_FENCE, {"job": job_id, "attempt": attempt}):
        row = {"job_id": job_id, "attempt": attempt, "position": position}
        statement = upsert(connection, checkpoints).on_conflict_do_nothing()
        connection.execute(statement, row | {"deltas": codec.encode(deltas)})


def hand_over(connection: Connection, job_id: str, attempt: int, deltas: list[Delta]) -> None:
    """Store a gateway's deltas, unless the worker has stopped waiting and writes its own."""
    is_attached = _FENCE.where(jobs.c.reply_to.is_not(None))
    if connection.scalar(is_attached, {"job": job_id, "attempt": attempt}):
        write(connection, job_id, attempt, 0, deltas)


def read(connection: Connection, job_id: str, position: int = 0) -> list[Delta]:
    """The deltas from a position at which an earlier call ended."""
    rows = connection.execute(
        select(checkpoints.c.position, checkpoints.c.deltas)
        .where(checkpoints.c.job_id == job_id, checkpoints.c.position >= position)
        .order_by(checkpoints.c.attempt, checkpoints.c.position)
    )
    deltas: list[Delta] = []
    for row in rows:
        deltas[row.position - position :] = codec.decode(row.deltas, list[Delta])
    return deltas


def handed_over(connection: Connection, claim: Claim) -> list[Delta] | None:
    """What a gateway has written for this attempt, if it has."""
    ours = (checkpoints.c.job_id == claim.job_id) & (checkpoints.c.attempt == claim.attempt)
    stored = connection.scalar(select(checkpoints.c.deltas).where(ours))
    return None if stored is None else codec.decode(stored, list[Delta])


def start_over(connection: Connection, claim: Claim, fingerprint: str) -> None:
    """Drop tokens that another model made."""
    values = {"job": claim.job_id, "attempt": claim.attempt, "fingerprint": fingerprint}
    if connection.execute(update(jobs).where(THIS_ATTEMPT), values).rowcount:
        discard(connection, claim.job_id)


def discard(connection: Connection, job_id: str) -> None:
    connection.execute(delete(checkpoints).where(checkpoints.c.job_id == job_id))

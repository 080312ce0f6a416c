"""`jobs.strikes`: the evidence that a job kills its workers, which cannot record their own deaths.

Each lost attempt is a strike, up to `SUSPECT`. From there only trials count: the strike is written
before the job runs alone. A worker that survives takes its strike back, and progress clears them
all.
"""

from sqlalchemy import ColumnElement, Connection, select, update

from radixq_shared.jobs import Status
from radixq_shared.store.jobs.attempts import THIS_ATTEMPT, Claim, Interruption, interrupt
from radixq_shared.store.schema import jobs, past_attempts, workers

SUSPECT = 2
CULPRIT = SUSPECT + 3  # failures come in bursts, so even two deaths in trials may be chance


def record_loss(connection: Connection, which: ColumnElement[bool]) -> None:
    """Record that these jobs' running attempts, which this transaction replaces, are lost."""
    interrupt(connection, which, Interruption.LOST)
    struck = update(jobs).where(which, jobs.c.status == Status.RUNNING, jobs.c.strikes < SUSPECT)
    connection.execute(struck.values(strikes=jobs.c.strikes + 1))


def begin_trial(connection: Connection, claim: Claim) -> None:
    _set(connection, claim, jobs.c.strikes + 1)


def survive(connection: Connection, claim: Claim) -> None:
    """The worker has outlived its attempt. That holds even if the job has a new owner by now."""
    most = min(claim.strikes, SUSPECT)
    struck = update(jobs).where(jobs.c.id == claim.job_id, jobs.c.strikes > most)
    connection.execute(struck.values(strikes=most))


def clear(connection: Connection, claim: Claim) -> None:
    _set(connection, claim, 0)


def lost_worker_lives(connection: Connection, claim: Claim) -> bool:
    """Whether the worker of the job's last lost attempt has been heard from since."""
    heard = (
        select(workers.c.last_seen > past_attempts.c.ended_at)
        .outerjoin_from(past_attempts, workers, workers.c.id == past_attempts.c.worker)
        .where(past_attempts.c.job_id == claim.job_id, past_attempts.c.ending == Interruption.LOST)
    )
    return bool(connection.scalar(heard.order_by(past_attempts.c.number.desc()).limit(1)))


def _set(connection: Connection, claim: Claim, strikes: ColumnElement[int] | int) -> None:
    ours = update(jobs).where(THIS_ATTEMPT).values(strikes=strikes)
    connection.execute(ours, {"job": claim.job_id, "attempt": claim.attempt})

"""The sweep's queries: what to do about jobs that the ordinary path has dropped."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, or_, select, tuple_

from radixq_shared.broker import Lane, Route
from radixq_shared.jobs import CANCELLED, EXPIRED, Outcome, Status
from radixq_shared.messages import Work
from radixq_shared.store import task_schedule
from radixq_shared.store.conversations import pending
from radixq_shared.store.jobs import attempts, purging, strikes
from radixq_shared.store.jobs.attempts import Interruption
from radixq_shared.store.jobs.lifecycle import UNFINISHED, end_where, redispatch
from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, jobs, past_attempts, workers
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.merging import mergeable
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_shared.store.workers import is_alive

# A model stays known, and requests for it wait rather than fail, this long after its last worker.
WORKER_MEMORY_SECONDS = 7 * 86_400
# A worker ends its own overdue jobs, with their usage. It gets this long to do so.
EXPIRY_GRACE_SECONDS = 5
MAX_ORPHANS = 20_000  # in one sweep, since a statement takes only so many parameters


def expire_overdue(connection: Connection) -> list[str]:
    """But for a batch's jobs: the batch ends them itself."""
    expired = Outcome(Status.EXPIRED, error=EXPIRED)
    overdue = (jobs.c.deadline < now()) & (
        (jobs.c.status == Status.QUEUED) | (jobs.c.deadline < now(-EXPIRY_GRACE_SECONDS))
    )
    conditions = (and_(state, DIRECT, overdue) for state in (ACTIVE, HELD))
    return [id for condition in conditions for id in end_where(connection, condition, expired)]


def end_cancelled(connection: Connection) -> list[str]:
    """Jobs that were cancelled while they ran, and whose worker was lost before it heard."""
    abandoned = and_(ACTIVE, jobs.c.cancel_requested, jobs.c.status == Status.QUEUED)
    return end_where(connection, abandoned, Outcome(Status.CANCELLED, error=CANCELLED))


def routes_with_waiting_jobs(connection: Connection, grace: float) -> list[Route]:
    waiting = select(jobs.c.pool, jobs.c.lane).where(ACTIVE, _waited(grace)).distinct()
    return [Route(row.pool, Lane(row.lane)) for row in connection.execute(waiting)]


def redispatch_stranded(
    connection: Connection, grace: float, empty_queues: Collection[Route]
) -> list[tuple[Route, Work]]:
    """Requeue jobs that nobody would otherwise run, and return what to publish.

    A job is stranded if its publish was never confirmed, if its owner has gone silent, or if its
    queue has lost it: the queue is empty, or has delivered jobs that were put in well after it.
    One that merely waits or runs is left alone.
    """
    route = tuple_(jobs.c.pool, jobs.c.lane)
    heads = select(jobs.c.pool, jobs.c.lane, func.max(jobs.c.dispatched_at))
    heads = heads.where(ACTIVE, jobs.c.status == Status.RUNNING).group_by(*jobs.c["pool", "lane"])
    overtaken = [
        route.in_([(pool, lane)]) & (jobs.c.dispatched_at < head - timedelta(seconds=grace))
        for pool, lane, head in connection.execute(heads)
    ]
    unsent = _waited(grace) & or_(~jobs.c.confirmed, route.in_(empty_queues), *overtaken)
    owner_is_alive = exists().where(workers.c.id == jobs.c.worker, is_alive())
    running = (jobs.c.status == Status.RUNNING) & (jobs.c.started_at <= now(-grace))
    orphans = select(jobs.c.id).where(ACTIVE, running, ~owner_is_alive).limit(MAX_ORPHANS)
    if orphan_ids := connection.scalars(orphans.with_for_update()).all():
        orphaned = jobs.c.id.in_(orphan_ids)
        strikes.record_loss(connection, orphaned)
        return redispatch(connection, ACTIVE, unsent | orphaned)
    return redispatch(connection, ACTIVE, unsent)


class _Withdrawal(NamedTuple):
    job_id: str


@mergeable(_Withdrawal)
def withdraw(connection: Connection, withdrawals: Sequence[_Withdrawal]) -> list[str | None]:
    """Remove each job, whose request is about to be refused. Returns its worker, if it has one.

    A job stays if a repeat of its request has detached it, since that repeat was accepted.
    """
    wanted = [each.job_id for each in withdrawals]
    ending = jobs.update().where(jobs.c.id.in_(wanted), ~jobs.c.announce).values(finished_at=now())
    rows = connection.execute(ending.returning(jobs.c.id, jobs.c.worker))
    workers_by_job = {row.id: row.worker for row in rows}
    ended = list(workers_by_job)
    pending.drop(connection, ended)
    purging.purge(connection, ended, JOB_EVENTS_ONLY)
    connection.execute(delete(past_attempts).where(past_attempts.c.job_id.in_(ended)))
    connection.execute(delete(jobs).where(jobs.c.id.in_(ended)))
    return [workers_by_job.get(job_id) for job_id in wanted]


def keep(connection: Connection, job_id: str) -> None:
    """Treat an attached job as detached too: it is never withdrawn, and its end is announced."""
    connection.execute(jobs.update().where(jobs.c.id == job_id, UNFINISHED).values(announce=True))


def restart_alone(connection: Connection) -> list[tuple[Route, Work]]:
    """For a process that is the whole fleet: forget its predecessors and requeue all their jobs."""
    connection.execute(delete(workers))
    connection.execute(
        jobs.update().where(ACTIVE, jobs.c.reply_to.is_not(None)).values(reply_to=None)
    )
    task_schedule.void_leases(connection)
    strikes.record_loss(connection, and_(ACTIVE))
    return redispatch(connection, ACTIVE)


def disclaim(connection: Connection, worker: str, claims: Mapping[str, int]) -> list[str]:
    """Requeue the jobs that SQL has running on a worker that does not have them, as after a
    restore. `claims` has the attempt of each. The next sweep publishes them."""
    theirs = (jobs.c.worker == worker) & (jobs.c.status == Status.RUNNING)
    unknown = theirs & tuple_(jobs.c.id, jobs.c.attempts).in_(list(claims.items()))
    attempts.interrupt(connection, and_(ACTIVE, unknown), Interruption.LOST)
    requeued = redispatch(connection, ACTIVE, unknown, dispatched_at=now(-3600))
    return [work.job_id for _, work in requeued]


def forget_old_workers(connection: Connection) -> None:
    connection.execute(delete(workers).where(workers.c.last_seen < now(-WORKER_MEMORY_SECONDS)))


def _waited(seconds: float) -> ColumnElement[bool]:
    in_a_queue = (jobs.c.status == Status.QUEUED) & jobs.c.pool.is_not(None)
    return in_a_queue & (jobs.c.dispatched_at <= now(-seconds))

"""The sweep's queries: what to do about jobs that the ordinary path has dropped."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, exists, false, or_, select, true, update

from radixq_shared.jobs import EXPIRED, Outcome, Status
from radixq_shared.messages import Work
from radixq_shared.store import images
from radixq_shared.store.clock import now
from radixq_shared.store.jobs import UNFINISHED, end_where, next_dispatch
from radixq_shared.store.schema import job_contents, jobs, workers
from radixq_shared.store.workers import is_alive

# A model stays known, and requests for it wait rather than fail, this long after its last worker.
WORKER_MEMORY_SECONDS = 7 * 86_400


def expire_overdue(connection: Connection) -> int:
    return end_where(connection, jobs.c.deadline < now(), Outcome(Status.EXPIRED, error=EXPIRED))


def models_with_waiting_jobs(connection: Connection, grace: float) -> list[str]:
    return list(connection.scalars(select(jobs.c.model).where(_waited(grace)).distinct()))


def redispatch_stranded(
    connection: Connection, grace: float, empty_queues: Collection[str]
) -> list[tuple[str, Work]]:
    """Requeue jobs that nobody would otherwise run, and return each one's model and message.

    A job is stranded if its publish was never confirmed, if it waits although its queue is empty,
    or if its owner has gone silent. One that merely waits or runs is left alone.
    """
    unsent = _waited(grace) & or_(~jobs.c.confirmed, jobs.c.model.in_(empty_queues))
    owner_is_alive = exists().where(workers.c.id == jobs.c.worker, is_alive())
    orphaned = (jobs.c.status == Status.RUNNING) & (jobs.c.started_at <= now(-grace))
    return _redispatch(connection, unsent | (orphaned & ~owner_is_alive))


def restart_alone(connection: Connection) -> list[tuple[str, Work]]:
    """For a process that is the whole fleet: forget its predecessors and requeue all their jobs."""
    connection.execute(delete(workers))
    return _redispatch(connection, true())


def purge(connection: Connection, job_id: str) -> None:
    """Remove an ended job's prompts, images and answers. Its usage row stays."""
    if connection.scalar(select(jobs.c.finished_at).where(jobs.c.id == job_id)):
        connection.execute(delete(job_contents).where(job_contents.c.job_id == job_id))
        images.detach(connection, job_id)


def purge_undelivered(connection: Connection, grace: float) -> None:
    """Purge the `store: false` jobs whose gateway did not: it died, or its client left."""
    ended = exists().where(jobs.c.id == job_contents.c.job_id, jobs.c.finished_at <= now(-grace))
    overdue = select(job_contents.c.job_id).where(job_contents.c.keep == false(), ended)
    for job_id in connection.scalars(overdue).all():
        purge(connection, job_id)


def forget_old_workers(connection: Connection) -> None:
    connection.execute(delete(workers).where(workers.c.last_seen < now(-WORKER_MEMORY_SECONDS)))


def _waited(seconds: float) -> ColumnElement[bool]:
    return UNFINISHED & (jobs.c.status == Status.QUEUED) & (jobs.c.dispatched_at <= now(-seconds))


def _redispatch(connection: Connection, condition: ColumnElement[bool]) -> list[tuple[str, Work]]:
    rows = connection.execute(
        update(jobs)
        .where(UNFINISHED, condition)
        .values(next_dispatch())
        .returning(jobs.c.created_at, jobs.c.id, jobs.c.dispatch, jobs.c.model)
    )
    return [(row.model, Work(row.id, row.dispatch)) for row in sorted(rows)]

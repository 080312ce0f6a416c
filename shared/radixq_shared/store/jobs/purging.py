"""Removing the content of jobs and batches. Their status and usage stay."""

from collections.abc import Collection

from sqlalchemy import Connection, Select, case, delete, exists, select, update

from radixq_shared.store.jobs import images
from radixq_shared.store.jobs.lifecycle import UNFINISHED, Content
from radixq_shared.store.schema import (
    KEPT,
    TRANSIENT,
    batches,
    checkpoints,
    job_contents,
    job_labels,
    jobs,
)
from radixq_shared.store.schema.batch_tables import UNPURGED
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import webhooks
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY, EndEvents

SLICE = 500  # so that no transaction is long


def purge(
    connection: Connection, job_ids: Collection[str], events: EndEvents = JOB_EVENTS_ONLY
) -> int:
    """Remove the prompts, images, answers and metadata of those that have ended, and count them.

    If a job was detached, its end may not have been announced yet. Pass `events` for such jobs.
    """
    # A line's rank is made of hashes of its prompt.
    purged = {"content": Content.PURGED, "rank": case((jobs.c.rank.is_not(None), ""))}
    rows = connection.execute(
        update(jobs)
        .where(jobs.c.id.in_(job_ids), ~UNFINISHED, jobs.c.content != Content.PURGED)
        .values(purged)
        .returning(jobs.c.id, jobs.c.announce)
    ).all()
    if ended := [row.id for row in rows]:
        webhooks.announce_jobs(connection, [row.id for row in rows if row.announce], events)
        for table in (job_contents, job_labels, checkpoints):
            connection.execute(delete(table).where(table.c.job_id.in_(ended)))
        images.detach(connection, ended)
    return len(ended)


def purge_undelivered(connection: Connection, grace: float) -> int:
    """The `store: false` jobs that their gateway did not purge: it died, or its client left."""
    return _purge_some(
        connection, select(jobs.c.id).where(TRANSIENT, jobs.c.finished_at <= now(-grace))
    )


def purge_older_than(
    connection: Connection, seconds: float, events: EndEvents = JOB_EVENTS_ONLY
) -> int:
    """Some of the jobs that ended that long ago. A batch keeps its own until it has ended too."""
    needed = exists().where(batches.c.id == jobs.c.batch_id, batches.c.ended_at.is_(None))
    old = (jobs.c.created_at <= now(-seconds)) & (jobs.c.finished_at <= now(-seconds))
    return _purge_some(connection, select(jobs.c.id).where(KEPT, old, ~needed), events)


def purge_lines(connection: Connection, batch_id: str, kinds: Collection[Content]) -> int:
    """Some of a batch's jobs."""
    ours = (jobs.c.batch_id == batch_id) & jobs.c.content.in_(kinds)
    return _purge_some(connection, select(jobs.c.id).where(ours))


def purge_batches(connection: Connection, seconds: float, only: str | None = None) -> int:
    """Remove the metadata and request digest of some batches that ended that long ago."""
    old = select(batches.c.id).where(UNPURGED, batches.c.ended_at <= now(-seconds))
    query = old if only is None else old.where(batches.c.id == only)
    if batch_ids := connection.scalars(query.limit(SLICE)).all():
        purged = {"metadata": "{}", "request_digest": None, "purged_at": now()}
        connection.execute(update(batches).where(batches.c.id.in_(batch_ids)).values(purged))
    return len(batch_ids)


def _purge_some(
    connection: Connection, query: Select[str], events: EndEvents = JOB_EVENTS_ONLY
) -> int:
    job_ids = connection.scalars(query.limit(SLICE)).all()
    return purge(connection, job_ids, events) if job_ids else 0

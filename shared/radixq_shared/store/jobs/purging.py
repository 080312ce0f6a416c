"""Removing the content of jobs and batches. Their status and usage stay."""

from collections.abc import Collection

from sqlalchemy import CompoundSelect, Connection, Select, case, delete, exists, or_, select, update

from radixq_shared.store import task_schedule
from radixq_shared.store.batch import line_results
from radixq_shared.store.conversations import pending
from radixq_shared.store.jobs import images, turns
from radixq_shared.store.jobs.lifecycle import UNFINISHED, Content
from radixq_shared.store.schema import (
    KEPT,
    PARTLY_PURGED,
    TRANSIENT,
    batches,
    checkpoints,
    files,
    job_contents,
    job_labels,
    jobs,
)
from radixq_shared.store.schema.batch_tables import PURGED_BUT_FOR_LINES, UNPURGED
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import webhooks
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY, EndEvents

SLICE = 500  # so that no transaction is long
_REFERS_TO_TURNS = jobs.c.history_id.is_not(None) | jobs.c.turn_id.is_not(None)


def purge(connection: Connection, job_ids: Collection[str], events: EndEvents) -> int:
    """Remove the content of those jobs that have ended, and return how many were purged.

    Turns and images are removed too, unless something else refers to them.

    A detached job's end is announced first, with `events`, if that has not happened yet.
    `JOB_EVENTS_ONLY` is right only where no job can be a background job.
    """
    # A line's rank is made of hashes of its prompt.
    purged = {"content": Content.PURGED, "rank": case((jobs.c.rank.is_not(None), ""))}
    rows = connection.execute(
        update(jobs)
        .where(jobs.c.id.in_(job_ids), ~UNFINISHED)
        .where(or_(jobs.c.content != Content.PURGED, _REFERS_TO_TURNS))
        .values(purged)
        .returning(
            *jobs.c["id", "announce", "history_id", "turn_id", "conversation_id", "batch_id"]
        )
    ).all()
    if ended := [row.id for row in rows]:
        webhooks.announce_jobs(connection, [row.id for row in rows if row.announce], events)
        if in_conversations := [row.id for row in rows if row.conversation_id]:
            pending.outlive(connection, in_conversations)
        for table in (job_contents, job_labels, checkpoints):
            connection.execute(delete(table).where(table.c.job_id.in_(ended)))
        if lines := [row.id for row in rows if row.batch_id]:
            line_results.purge_of_jobs(connection, lines)
        if turn_ids := {id for row in rows for id in (row.history_id, row.turn_id) if id}:
            referring = update(jobs).where(jobs.c.id.in_(ended), _REFERS_TO_TURNS)
            connection.execute(referring.values(history_id=None, turn_id=None))
        keys = turns.release(connection, turn_ids) | images.detach(connection, ended)
        images.release(connection, keys)
    return len(ended)


def purge_undelivered(connection: Connection, grace: float) -> int:
    """Some of the jobs that their gateway should have purged.

    A `store: false` job remains if its gateway died or its client left. A gateway of an older
    release leaves a job's references to turns.
    """
    transient = select(jobs.c.id).where(TRANSIENT, jobs.c.finished_at <= now(-grace))
    partly_purged = select(jobs.c.id).where(PARTLY_PURGED)
    return _purge_some(connection, transient.union_all(partly_purged), JOB_EVENTS_ONLY)


def purge_older_than(connection: Connection, seconds: float, events: EndEvents) -> int:
    """Some of the jobs that ended that long ago. A batch's lines stay until the batch ends."""
    needed = exists().where(batches.c.id == jobs.c.batch_id, batches.c.ended_at.is_(None))
    old = (jobs.c.created_at <= now(-seconds)) & (jobs.c.finished_at <= now(-seconds))
    return _purge_some(connection, select(jobs.c.id).where(KEPT, old, ~needed), events)


def purge_lines(connection: Connection, batch_id: str, kinds: Collection[Content]) -> int:
    """Some of a batch's jobs."""
    ours = (jobs.c.batch_id == batch_id) & jobs.c.content.in_(kinds)
    return _purge_some(connection, select(jobs.c.id).where(ours), JOB_EVENTS_ONLY)


def purge_line_results(connection: Connection, batch_id: str) -> int:
    """The text of some of an ended batch's lines that have no job to take it along."""
    if not (purged := line_results.purge_some(connection, batch_id, SLICE)):
        connection.execute(update(batches).filter_by(id=batch_id).values(lines_purged_at=now()))
    return purged


def purge_remaining_line_results(connection: Connection) -> bool:
    """Go on with a batch that `purge_batches` has begun, and say whether there was one."""
    if batch_id := connection.scalar(select(batches.c.id).where(PURGED_BUT_FOR_LINES).limit(1)):
        purge_line_results(connection, batch_id)
    return batch_id is not None


def revisit_batches(connection: Connection) -> None:
    """Make a task due for each ended batch whose lines have text although its results are gone.

    An older release that sees the last result file go purges only the batch's jobs.
    """
    has_results = (
        exists().where(files.c.id == file_id)
        for file_id in batches.c["output_file_id", "error_file_id"]
    )
    query = select(*batches.c["id", "tenant"]).where(UNPURGED, batches.c.ended_at.is_not(None))
    query = query.where(~or_(*has_results), line_results.any_with_text(batches.c.id))
    for batch_id, tenant in connection.execute(query).all():
        task_schedule.add(connection, task_schedule.TaskKind.BATCH, batch_id, tenant)


def purge_batches(connection: Connection, seconds: float, only: str | None = None) -> int:
    """Remove the metadata and request digest of some batches that ended that long ago."""
    old = select(batches.c.id).where(UNPURGED, batches.c.ended_at <= now(-seconds))
    query = old if only is None else old.where(batches.c.id == only)
    if batch_ids := connection.scalars(query.limit(SLICE)).all():
        purged = {"metadata": "{}", "request_digest": None, "purged_at": now()}
        connection.execute(update(batches).where(batches.c.id.in_(batch_ids)).values(purged))
    return len(batch_ids)


def _purge_some(
    connection: Connection, query: Select[str] | CompoundSelect[str], events: EndEvents
) -> int:
    job_ids = connection.scalars(query.limit(SLICE)).all()
    return purge(connection, job_ids, events) if job_ids else 0

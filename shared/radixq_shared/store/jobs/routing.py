"""What waiting jobs need of a worker, and moving them from one pool to another."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from radixq_shared.broker import Route
from radixq_shared.jobs import Status, Task
from radixq_shared.messages import Work
from radixq_shared.pools import Needs, is_deterministic
from radixq_shared.store.jobs.lifecycle import redispatch
from radixq_shared.store.schema import ACTIVE, jobs
from radixq_shared.store.sql.clock import now

NEEDS = jobs.c["task", "images", "job_version", "min_length", "fingerprint"]
_GROUP = (jobs.c.model, jobs.c.pool, jobs.c.open_options, *NEEDS)
_IS_QUEUED = jobs.c.status == Status.QUEUED


@dataclass(frozen=True)
class Waiting:
    """Jobs in one pool's queues that have the same needs."""

    model: str
    pool: str | None
    needs: Needs
    is_provisional: bool
    count: int
    seconds: float  # how long the oldest has been queued
    columns: tuple[Any, ...]  # their values of `_GROUP`


def needs_of(row: Row[*tuple[Any, ...]]) -> Needs:
    """From a row that has the columns `NEEDS`."""
    task = Task(row.task) if row.task else None
    return Needs(
        task,
        row.images > 0,
        row.job_version,
        row.min_length or 0,
        row.fingerprint,
        is_deterministic(row.fingerprint),
    )


def waiting(connection: Connection) -> list[Waiting]:
    """The longest wait first. Jobs of a task that only a later release knows are left out."""
    first = func.min(jobs.c.dispatched_at).label("first")
    query = select(*_GROUP, func.count().label("jobs"), first, now().label("now"))
    rows = connection.execute(query.where(ACTIVE, _IS_QUEUED).group_by(*_GROUP).order_by(first))
    return [
        Waiting(
            row.model,
            row.pool,
            needs_of(row),
            row.open_options is not None,
            row.jobs,
            (row.now - row.first).total_seconds(),
            tuple(row[: len(_GROUP)]),
        )
        for row in rows
        if row.task in (None, *Task)
    ]


def move(connection: Connection, group: Waiting, pool: str, limit: int) -> list[tuple[Route, Work]]:
    """Move the oldest of a group's jobs to another pool, and return what to publish."""
    alike: list[ColumnElement[bool]] = [
        column == value for column, value in zip(_GROUP, group.columns, strict=True)
    ]
    oldest = select(jobs.c.id).where(ACTIVE, _IS_QUEUED, *alike).order_by(jobs.c.dispatched_at)
    job_ids = connection.scalars(oldest.limit(limit).with_for_update(skip_locked=True)).all()
    return redispatch(connection, jobs.c.id.in_(job_ids), pool=pool) if job_ids else []

"""When each background task is due. Whoever hands one out leases it, so a lost one comes again."""

from enum import StrEnum
from itertools import compress
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, tuple_, update

from radixq_shared.store.schema import tasks
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert

LEASE_SECONDS = 10.0
_IS_DUE = tasks.c.due_at <= now()


class TaskKind(StrEnum):
    BATCH = "batch"
    ANNOUNCEMENTS = "announcements"
    WEBHOOK = "webhook"
    RETENTION = "retention"


class Lease(NamedTuple):
    kind: str
    subject: str
    number: int


def add(connection: Connection, kind: TaskKind, subject: str = "", owner: str = "") -> None:
    """Make a task due now. Its owner is a batch's tenant, or a webhook's endpoint."""
    due = {"due_at": now(), "leased": False}
    row = upsert(connection, tasks).values(kind=kind, subject=subject, tenant=owner, lease=0, **due)
    connection.execute(row.on_conflict_do_update(index_elements=["kind", "subject"], set_=due))


def due_kinds(connection: Connection) -> list[TaskKind]:
    """It leaves out any kind that only a later release knows."""
    due = (exists().where(tasks.c.kind == kind, _IS_DUE) for kind in TaskKind)
    return list(compress(TaskKind, connection.execute(select(*due)).one()))


def lease_due(
    connection: Connection, kind: TaskKind, most: int, each: int, spare: int = 0
) -> list[Lease]:
    """Until `most` of the kind are leased: owners in turn, and no more than `each` of any.

    The last `spare` places are only for owners that have none.
    """
    ours = tasks.c.kind == kind
    is_under_way = tasks.c.leased & ~_IS_DUE
    room = most - connection.execute(select(func.count()).where(ours, is_under_way)).scalar_one()
    # A task's turn counts its owner's tasks that are under way, or have been due for longer.
    turn = (
        func.row_number()
        .over(partition_by=tasks.c.tenant, order_by=[_IS_DUE, tasks.c.due_at])
        .label("turn")
    )
    line = (
        select(tasks.c.subject, tasks.c.due_at, turn).where(ours, is_under_way | _IS_DUE).subquery()
    )
    oldest = select(line.c.subject, line.c.turn).where(line.c.due_at <= now(), line.c.turn <= each)
    oldest = oldest.order_by(line.c.turn, line.c.due_at).limit(max(room, 0))
    chosen = [
        subject
        for taken, (subject, its_turn) in enumerate(connection.execute(oldest))
        if its_turn == 1 or room - taken > spare
    ]
    rows = connection.execute(
        update(tasks)
        .where(ours, _IS_DUE, tasks.c.subject.in_(chosen))
        .values(due_at=now(LEASE_SECONDS), leased=True, lease=tasks.c.lease + 1)
        .returning(*tasks.c["kind", "subject", "lease"])
    )
    return [Lease(*row) for row in rows]


def renew(connection: Connection, lease: Lease) -> bool:
    """Say whether the lease is still the task's latest."""
    renewed = update(tasks).where(_is(lease)).values(due_at=now(LEASE_SECONDS))
    return bool(connection.execute(renewed).rowcount)


def release(connection: Connection, lease: Lease, due_in: float | None) -> None:
    """None removes the task."""
    if due_in is None:
        connection.execute(delete(tasks).where(_is(lease)))
    else:
        connection.execute(update(tasks).where(_is(lease)).values(due_at=now(due_in), leased=False))


def void_leases(connection: Connection) -> None:
    """For a process that knows that their holders are gone."""
    connection.execute(update(tasks).where(tasks.c.leased).values(due_at=now(), leased=False))


def _is(lease: Lease) -> ColumnElement[bool]:
    return tasks.c.leased & (tuple_(*tasks.c["kind", "subject", "lease"]) == tuple(lease))

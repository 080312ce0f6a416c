"""Who has how many jobs under way, and moving held jobs on to their queue."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, select

from radixq_shared.broker import Route
from radixq_shared.jobs import Status
from radixq_shared.messages import Work
from radixq_shared.pools import ServedModel, choose_pool
from radixq_shared.store import batches, spending
from radixq_shared.store.jobs import redispatch
from radixq_shared.store.routing import NEEDS, needs_of
from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, jobs


class Flow(NamedTuple):
    """Jobs that take their turns together: a batch's, or a tenant's other ones, for one model."""

    model: str
    tenant: str
    batch_id: str | None = None


@dataclass
class Load:
    slots: int = 0  # that its queued and running jobs take, or will
    queued: int = 0
    held: int = 0  # for a batch, 1 if it has any


_FLOW = jobs.c["model", "tenant", "batch_id"]
_QUEUED = func.count().filter(jobs.c.status == Status.QUEUED)
_COUNT_ACTIVE = select(func.sum(jobs.c.choices), _QUEUED, *_FLOW).where(ACTIVE).group_by(*_FLOW)
_COUNT_HELD = select(func.count(), *_FLOW).where(HELD, DIRECT).group_by(*_FLOW)


def census(connection: Connection) -> dict[Flow, Load]:
    loads: defaultdict[Flow, Load] = defaultdict(Load)
    for slots, count, *name in connection.execute(_COUNT_ACTIVE):
        loads[Flow(*name)] = Load(slots, count)
    for count, *name in connection.execute(_COUNT_HELD):
        loads[Flow(*name)].held = count
    for batch in batches.running(connection):
        for model in batch.models:
            lines = Flow(model, batch.tenant, batch.id)
            loads[lines].held = int(bool(connection.scalar(select(exists().where(_held(lines))))))
    return dict(loads)


def feed(
    connection: Connection, flow: Flow, slots: int, model: ServedModel | None = None
) -> list[tuple[Route, Work]]:
    """Take a flow's next held jobs until they fill that many slots, and return what to publish."""
    # A key's other jobs were checked against its limits when they were accepted.
    allowance = spending.batch_allowance(connection, flow.tenant) if flow.batch_id else None
    first = select(*jobs.c["id", "choices", "pool", "estimated_tokens"], *NEEDS).where(_held(flow))
    first = first.order_by(jobs.c.rank, jobs.c.created_at).limit(slots)
    rows = connection.execute(first.with_for_update(skip_locked=True)).all()
    if allowance:
        rows = rows[: allowance.affordable([row.estimated_tokens for row in rows])]
    by_pool: defaultdict[str | None, list[str]] = defaultdict(list)
    for row in rows:
        if slots <= 0:
            break
        slots -= row.choices
        # The fleet may have changed since the job was accepted.
        live = model.live(needs_of(row)) if model else []
        by_pool[choose_pool(live).pool.name if live else row.pool].append(row.id)
    return [
        message
        for pool, job_ids in by_pool.items()
        for message in redispatch(connection, jobs.c.id.in_(job_ids), pool=pool)
    ]


def _held(flow: Flow) -> ColumnElement[bool]:
    ours = (jobs.c.model == flow.model) & (jobs.c.tenant == flow.tenant)
    return and_(HELD, jobs.c.batch_id == flow.batch_id, ours)

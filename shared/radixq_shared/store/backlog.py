"""Who has how many jobs under way, and moving held jobs on to their queue."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, select

from radixq_shared.broker import Route
from radixq_shared.jobs import Status
from radixq_shared.messages import Work
from radixq_shared.store import batches
from radixq_shared.store.jobs import redispatch
from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, jobs


class Flow(NamedTuple):
    """Jobs that take their turns together: a batch's, or a tenant's other ones, for one model."""

    model: str
    tenant: str
    batch_id: str | None = None


@dataclass
class Load:
    running: int = 0
    queued: int = 0
    held: int = 0  # for a batch, 1 if it has any


def census(connection: Connection) -> dict[Flow, Load]:
    loads: defaultdict[Flow, Load] = defaultdict(Load)
    flow = jobs.c["model", "tenant", "batch_id"]
    active = select(func.count(), jobs.c.status, *flow).where(ACTIVE).group_by(jobs.c.status, *flow)
    for count, status, *name in connection.execute(active):
        if status == Status.RUNNING:
            loads[Flow(*name)].running = count
        else:
            loads[Flow(*name)].queued = count
    held = select(func.count(), *flow).where(HELD, DIRECT).group_by(*flow)
    for count, *name in connection.execute(held):
        loads[Flow(*name)].held = count
    for batch in batches.running(connection):
        for model in batch.models:
            lines = Flow(model, batch.tenant, batch.id)
            loads[lines].held = int(bool(connection.scalar(select(exists().where(_held(lines))))))
    return dict(loads)


def feed(connection: Connection, flow: Flow, count: int) -> list[tuple[Route, Work]]:
    """Take a flow's next held jobs, and return what to publish."""
    first = select(jobs.c.id).where(_held(flow)).order_by(jobs.c.rank, jobs.c.created_at)
    job_ids = connection.scalars(first.limit(count).with_for_update(skip_locked=True)).all()
    return redispatch(connection, jobs.c.id.in_(job_ids)) if job_ids else []


def _held(flow: Flow) -> ColumnElement[bool]:
    ours = (jobs.c.model == flow.model) & (jobs.c.tenant == flow.tenant)
    return and_(HELD, jobs.c.batch_id == flow.batch_id, ours)

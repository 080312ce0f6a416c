"""Workers' heartbeats, from which gateways know the fleet."""

from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, func, select

from radixq_shared.store.clock import now
from radixq_shared.store.database import upsert
from radixq_shared.store.schema import ACTIVE, jobs, workers

HEARTBEAT_SECONDS = 1.0
STALE_SECONDS = 15.0


class WorkerState(StrEnum):
    READY = "ready"
    RESTARTING = "restarting"
    DISCONNECTED = "disconnected"
    DRAINING = "draining"
    STOPPED = "stopped"


@dataclass(frozen=True, kw_only=True)
class WorkerReport:
    id: str
    model: str
    source: str
    host: str
    pid: int
    device: str
    accepts_images: bool
    context_length: int
    slots: int
    kv_total: int
    state: WorkerState
    running: int
    kv_used: int


@dataclass(frozen=True)
class Ownership:
    attempt: int
    cancel_requested: bool


@dataclass(frozen=True)
class ServedModel:
    name: str
    source: str
    since: datetime
    accepts_images: bool
    context_length: int
    slots: int  # of all the workers that are taking its jobs

    @property
    def available(self) -> bool:
        return self.slots > 0


def is_alive() -> ColumnElement[bool]:
    return (workers.c.last_seen > now(-STALE_SECONDS)) & (workers.c.state != WorkerState.STOPPED)


def heartbeat(connection: Connection, report: WorkerReport) -> dict[str, Ownership]:
    """Record that a worker is alive, and return the jobs that are still its own."""
    values = asdict(report) | {"last_seen": now()}
    connection.execute(
        upsert(connection, workers)
        .values(started_at=now(), **values)
        .on_conflict_do_update(index_elements=[workers.c.id], set_=values)
    )
    rows = connection.execute(
        select(jobs.c.id, jobs.c.attempts, jobs.c.cancel_requested).where(
            ACTIVE, jobs.c.worker == report.id
        )
    )
    return {row.id: Ownership(row.attempts, row.cancel_requested) for row in rows}


def latest_heartbeat(connection: Connection) -> datetime | None:
    """Of the workers that seem to be alive."""
    query = select(func.max(workers.c.last_seen)).where(is_alive())
    latest: datetime | None = connection.scalar(query)
    return latest


def alive(connection: Connection, model: str) -> list[str]:
    return list(
        connection.scalars(select(workers.c.id).where(workers.c.model == model, is_alive()))
    )


def served_models(connection: Connection) -> dict[str, ServedModel]:
    """Each model that has or has lately had a worker, as its newest available one describes it."""
    available = (is_alive() & (workers.c.state == WorkerState.READY)).label("available")
    rows = connection.execute(
        select(workers.c.model, workers.c.source, workers.c.started_at, workers.c.accepts_images)
        .add_columns(workers.c.context_length, workers.c.slots, available)
        .order_by(available, workers.c.started_at)
    )
    models: dict[str, ServedModel] = {}
    for row in rows:
        slots = models[row.model].slots if row.model in models else 0
        slots += row.slots if row.available else 0
        traits = (row.source, row.started_at, row.accepts_images, row.context_length)
        models[row.model] = ServedModel(row.model, *traits, slots)
    return models

"""Workers' heartbeats, from which gateways know the fleet."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, select, update

from radixq_shared.jobs import Task
from radixq_shared.store.clock import now
from radixq_shared.store.database import upsert
from radixq_shared.store.schema import ACTIVE, jobs, workers

HEARTBEAT_SECONDS = 1.0
STALE_SECONDS = 15.0
# A worker that has been silent for this long may be alive, but gets no job in particular.
FRESH_SECONDS = 3.0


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
    task: Task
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
class Occupancy:
    id: str
    slots: int
    running: int


@dataclass(frozen=True)
class ServedModel:
    name: str
    source: str
    since: datetime
    task: Task
    accepts_images: bool
    context_length: int
    slots: int  # of all the workers that are taking its jobs
    workers: tuple[Occupancy, ...] = ()  # those of them that have just been heard
    recovering: bool = False  # one is restarting its engine, or reconnecting

    @property
    def available(self) -> bool:
        return self.slots > 0


def is_alive() -> ColumnElement[bool]:
    return (workers.c.last_seen > now(-STALE_SECONDS)) & (workers.c.state != WorkerState.STOPPED)


def _is_fresh() -> ColumnElement[bool]:
    return (workers.c.last_seen > now(-FRESH_SECONDS)) & (workers.c.state == WorkerState.READY)


# Every worker runs these each second, and building one costs more than running it.
_BEAT = update(workers).where(workers.c.id == bindparam("worker")).values(last_seen=now())
_OWNED = select(*jobs.c["id", "attempts", "cancel_requested"]).where(
    ACTIVE, jobs.c.worker == bindparam("worker")
)


def heartbeat(connection: Connection, report: WorkerReport) -> dict[str, Ownership]:
    """Record that a worker is alive, and return the jobs that are still its own."""
    values, own = vars(report), {"worker": report.id}
    if not connection.execute(_BEAT, values | own).rowcount:
        first = upsert(connection, workers).values(started_at=now(), last_seen=now(), **values)
        connection.execute(first.on_conflict_do_nothing())
    rows = connection.execute(_OWNED, own)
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


def _is_peer(model: str, worker: str) -> ColumnElement[bool]:
    return (workers.c.model == model) & (workers.c.id != worker) & _is_fresh()


def has_peer(connection: Connection, model: str, worker: str) -> bool:
    """Whether another worker is taking the model's jobs."""
    peers = select(workers.c.id).where(_is_peer(model, worker))
    return connection.scalar(peers.limit(1)) is not None


def spare_slots(connection: Connection, model: str, but: str) -> int:
    """On the model's other workers, of which only those count that are clearly not full."""
    others = _is_peer(model, but)
    has_room = 4 * workers.c.running <= 3 * workers.c.slots
    spare = select(func.sum(workers.c.slots - workers.c.running)).where(others, has_room)
    return connection.scalar(spare) or 0


def served_models(connection: Connection) -> dict[str, ServedModel]:
    """Each model that has or has lately had a worker, as its newest available one describes it."""
    available = (is_alive() & (workers.c.state == WorkerState.READY)).label("available")
    away = workers.c.state.in_([WorkerState.RESTARTING, WorkerState.DISCONNECTED])
    states = available, _is_fresh().label("fresh"), (is_alive() & away).label("recovering")
    fleets: defaultdict[str, list[Row[Any]]] = defaultdict(list)
    query = select(workers, *states).order_by(available, workers.c.started_at)
    for row in connection.execute(query):
        fleets[row.model].append(row)
    return {name: _served_by(rows) for name, rows in fleets.items()}


def _served_by(rows: list[Row[Any]]) -> ServedModel:
    newest = rows[-1]
    return ServedModel(
        name=newest.model,
        source=newest.source,
        since=newest.started_at,
        task=Task(newest.task),
        accepts_images=newest.accepts_images,
        context_length=newest.context_length,
        slots=sum(row.slots for row in rows if row.available),
        workers=tuple(Occupancy(row.id, row.slots, row.running) for row in rows if row.fresh),
        recovering=any(row.recovering for row in rows),
    )

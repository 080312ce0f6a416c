"""Heartbeats of gateways and of background tasks, from which operators see that one is missing."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, delete, select, update

from radixq_shared.store.schema import processes
from radixq_shared.store.sql.clock import now
from radixq_shared.store.workers import STALE_SECONDS

_IS_ALIVE = processes.c.last_seen > now(-STALE_SECONDS)


class ProcessRole(StrEnum):
    GATEWAY = "gateway"
    TASKS = "tasks"


@dataclass(frozen=True)
class Process:
    id: str
    role: str
    host: str
    pid: int
    release: str


def heartbeat(connection: Connection, process: Process) -> None:
    """The first also removes the rows of processes that were killed."""
    beat = update(processes).where(processes.c.id == process.id).values(last_seen=now())
    if not connection.execute(beat).rowcount:
        connection.execute(delete(processes).where(~_IS_ALIVE))
        connection.execute(processes.insert().values(last_seen=now(), **vars(process)))


def leave(connection: Connection, process: Process) -> None:
    connection.execute(delete(processes).where(processes.c.id == process.id))


def alive(connection: Connection) -> list[Process]:
    query = select(*processes.c["id", "role", "host", "pid", "release"]).where(_IS_ALIVE)
    rows = connection.execute(query.order_by(*processes.c["role", "host", "pid"]))
    return [Process(*row) for row in rows]

"""How far the jobs that clients follow have got. Two queries serve any number of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import Connection, Integer, Select, Text, bindparam, select

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Status
from radixq_shared.store.jobs.large_outcomes import IS_LARGE
from radixq_shared.store.schema import checkpoints, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.json_rows import json_rows


@dataclass(slots=True)
class JobProgress:
    status: Status
    worker: str | None
    attempts: int
    has_large_outcome: bool
    deltas: list[Delta] = field(default_factory=list)
    has_more: bool = False  # there may be deltas beyond the limit

    @property
    def has_ended(self) -> bool:
        return self.status not in (Status.QUEUED, Status.RUNNING)


def read(
    connection: Connection, wanted: Sequence[tuple[str, int | None]], limit: int
) -> list[JobProgress | None]:
    """For each job id and position, the job's state and about `limit` deltas from there on.

    A position must be one at which a checkpoint ends. With None, no checkpoints are read.
    """
    dialect = connection.dialect.name
    ids = [{"number": number, "id": id} for number, (id, _) in enumerate(wanted)]
    # States come first, so that a job that is seen to have ended has all its checkpoints read.
    states = connection.execute(_states(dialect), {"wanted": codec.encode(ids)})
    found = {
        row.number: JobProgress(Status(row.status), row.worker, row.attempts, bool(row.is_large))
        for row in states
    }
    # With the attempt given, the primary key leads straight to the position.
    ranges = [
        {"number": number, "id": id, "attempt": attempt, "position": position}
        for number, (id, position) in enumerate(wanted)
        if position is not None and number in found
        for attempt in range(1, found[number].attempts + 1)
    ]
    if ranges:
        values = {"wanted": codec.encode(ranges), "limit": limit}
        for number, offset, stored in connection.execute(_checkpoints(dialect), values):
            job = found[number]
            if offset <= len(job.deltas):
                job.deltas[offset:] = codec.decode(stored, list[Delta])
                job.has_more = len(job.deltas) >= limit
    return [found.get(number) for number in range(len(wanted))]


@cache
def _states(dialect: str) -> Select[*tuple[Any, ...]]:
    wanted = json_rows(dialect, "wanted", {"number": Integer(), "id": Text()})
    query = select(
        wanted.c.number, *jobs.c["status", "worker", "attempts"], IS_LARGE.label("is_large")
    )
    return query.where(jobs.c.id == wanted.c.id)


@cache
def _checkpoints(dialect: str) -> Select[*tuple[Any, ...]]:
    wanted = json_rows(
        dialect,
        "wanted",
        {"number": Integer(), "id": Text(), "attempt": Integer(), "position": Integer()},
    )
    position, end = checkpoints.c.position, wanted.c.position + bindparam("limit", type_=Integer)
    return (
        select(wanted.c.number, position - wanted.c.position, checkpoints.c.deltas)
        .where(checkpoints.c.job_id == wanted.c.id, checkpoints.c.attempt == wanted.c.attempt)
        .where(position >= wanted.c.position, position < end)
        .order_by(checkpoints.c.attempt, position)
    )

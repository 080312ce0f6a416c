"""How far the jobs that clients follow have got. Two queries serve any number of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import Connection, Executable, Integer, Text, bindparam, select

from radixq_shared.deltas import Delta
from radixq_shared.jobs import Status
from radixq_shared.store.schema import checkpoints, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.json_rows import json_rows


@dataclass(slots=True)
class JobProgress:
    status: Status | None = None  # None once the job has ended
    worker: str | None = None
    deltas: list[Delta] = field(default_factory=list)
    has_more: bool = False  # there may be deltas beyond the limit


def read(
    connection: Connection, wanted: Sequence[tuple[str, int | None]], limit: int
) -> list[JobProgress]:
    """For each job id and position, the job's state and about `limit` deltas from there on.

    A position must be one at which a checkpoint ends. With None, no checkpoints are read.
    """
    dialect, found = connection.dialect.name, [JobProgress() for _ in wanted]
    rows = [{"number": n, "id": id, "position": at} for n, (id, at) in enumerate(wanted)]
    # States come first, so that a job that is seen to have ended has all its checkpoints read.
    for number, status, worker in connection.execute(
        _unfinished(dialect), {"wanted": codec.encode(rows)}
    ):
        found[number].status, found[number].worker = Status(status), worker
    if streams := [row for row in rows if row["position"] is not None]:
        values = {"wanted": codec.encode(streams), "limit": limit}
        for number, offset, stored in connection.execute(_checkpoints(dialect), values):
            job = found[number]
            if offset <= len(job.deltas):
                job.deltas[offset:] = codec.decode(stored, list[Delta])
                job.has_more = len(job.deltas) >= limit
    return found


@cache
def _unfinished(dialect: str) -> Executable:
    wanted = json_rows(dialect, "wanted", {"number": Integer(), "id": Text()})
    query = select(wanted.c.number, jobs.c.status, jobs.c.worker).where(jobs.c.id == wanted.c.id)
    return query.where(jobs.c.finished_at.is_(None))


@cache
def _checkpoints(dialect: str) -> Executable:
    wanted = json_rows(
        dialect, "wanted", {"number": Integer(), "id": Text(), "position": Integer()}
    )
    return (
        select(wanted.c.number, checkpoints.c.position - wanted.c.position, checkpoints.c.deltas)
        .where(checkpoints.c.job_id == wanted.c.id, checkpoints.c.position >= wanted.c.position)
        .where(checkpoints.c.position < wanted.c.position + bindparam("limit", type_=Integer))
        .order_by(checkpoints.c.attempt, checkpoints.c.position)
    )

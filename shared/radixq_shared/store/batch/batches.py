"""Batches. Each step of one is conditional on where the batch was, so it is safe to run twice."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Row, Select, func, select, update

from radixq_shared.jobs import Failure, Outcome, Status, Usage
from radixq_shared.store import task_schedule
from radixq_shared.store.jobs.lifecycle import end_where
from radixq_shared.store.schema import batches, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert
from radixq_shared.store.sql.paging import Window, owned, page
from radixq_shared.store.tenants import teams


class Stage(StrEnum):
    CHECKING = "checking"  # the file's form
    LOADING = "loading"  # a held job for each line
    RUNNING = "running"
    WRITING = "writing"
    ENDED = "ended"


class LineError(Struct, frozen=True):
    """Why a whole batch failed."""

    code: str
    message: str
    line: int | None = None
    param: str | None = None


class Totals(Struct, frozen=True):
    """The completed lines are in the output file, and all the others in the error file."""

    completed: int = 0
    failed: int = 0
    usage: Usage = Usage()
    cancelled: int = 0
    expired: int = 0

    @property
    def ended(self) -> int:
        return self.completed + self.failed + self.cancelled + self.expired


@dataclass(frozen=True, kw_only=True)
class NewBatch:
    id: str
    tenant: str
    key_name: str | None
    endpoint: str
    input_file_id: str
    completion_window: str
    output_lifetime: int | None
    metadata: dict[str, str]
    idempotency_key: str | None = None
    request_digest: str | None = None


@dataclass(frozen=True, kw_only=True)
class Batch(NewBatch):
    stage: Stage
    cursor: int
    checked_bytes: int
    lines: int
    refused: int
    failures: int
    models: list[str]
    ending: Status | None
    errors: list[LineError]
    totals: Totals | None
    output_file_id: str | None
    error_file_id: str | None
    created_at: datetime
    expires_at: datetime
    in_progress_at: datetime | None
    cancelling_at: datetime | None
    finalizing_at: datetime | None
    ended_at: datetime | None
    purged_at: datetime | None
    lines_purged_at: datetime | None
    is_overdue: bool

    @property
    def size(self) -> int:
        """How many requests it has, which is not known until its file has been checked."""
        return 0 if self.stage == Stage.CHECKING else self.lines


_UNDER_WAY = (Status.QUEUED, Status.RUNNING)
_BATCHES = select(batches, (batches.c.expires_at <= now()).label("is_overdue"))
_JSON_COLUMNS: dict[str, Any] = {
    "metadata": dict[str, str],
    "models": list[str],
    "errors": list[LineError],
    "totals": Totals,
}


def create(connection: Connection, new: NewBatch, window_seconds: float) -> Batch:
    """Returns the new batch, or the one that has its idempotency key already."""
    start = {
        "stage": Stage.CHECKING,
        "cursor": 0,
        "checked_bytes": 0,
        "lines": 0,
        "refused": 0,
        "failures": 0,
    }
    values = vars(new) | start | {"models": [], "errors": []}
    times = {"created_at": now(), "expires_at": now(window_seconds)}
    row = upsert(connection, batches).values(_encoded(values) | times)
    row = row.on_conflict_do_nothing(index_elements=["tenant", "idempotency_key"])
    if connection.scalar(row.returning(batches.c.id)):
        task_schedule.add(connection, task_schedule.TaskKind.BATCH, new.id, new.tenant)
        batch = read(connection, new.id)
    else:
        assert new.idempotency_key
        batch = with_idempotency_key(connection, new.tenant, new.idempotency_key)
    assert batch
    return batch


def with_idempotency_key(connection: Connection, tenant: str, key: str) -> Batch | None:
    query = _BATCHES.where(batches.c.tenant == tenant, batches.c.idempotency_key == key)
    row = connection.execute(query).one_or_none()
    return _batch(row) if row else None


def read(connection: Connection, batch_id: str, tenant: str | None = None) -> Batch | None:
    query = _BATCHES.where(batches.c.id == batch_id, owned(batches, tenant))
    row = connection.execute(query).one_or_none()
    return _batch(row) if row else None


def list_batches(
    connection: Connection, tenant: str | None, window: Window
) -> tuple[list[Batch], bool]:
    rows, has_more = page(connection, batches, _BATCHES, tenant, window)
    return [_batch(row) for row in rows], has_more


def running(connection: Connection) -> list[Batch]:
    """Those whose lines may be queued."""
    query = _BATCHES.where(batches.c.stage == Stage.RUNNING, batches.c.ending.is_(None))
    query = query.where(~teams.is_stopped(batches.c.tenant))
    return [_batch(row) for row in connection.execute(query)]


def cancel(connection: Connection, batch_id: str) -> None:
    """Nothing happens if it is already certain how the batch ends."""
    undecided = update(batches).where(batches.c.id == batch_id, batches.c.ending.is_(None))
    connection.execute(undecided.values(ending=Status.CANCELLED, cancelling_at=now()))


def advance(connection: Connection, /, batch: Batch, **changes: Any) -> bool:
    """Change a batch that is still as it was read, and say whether it was."""
    unchanged = update(batches).filter_by(
        id=batch.id, stage=batch.stage, cursor=batch.cursor, ending=batch.ending
    )
    return bool(connection.execute(unchanged.values(_encoded(changes))).rowcount)


def add_model(connection: Connection, batch_id: str, model: str) -> None:
    """Note that some of its lines are now for that model."""
    stored = select(batches.c.models).filter_by(id=batch_id).with_for_update()
    models = sorted({*codec.decode(connection.execute(stored).scalar_one(), list[str]), model})
    connection.execute(update(batches).filter_by(id=batch_id).values(models=codec.encode(models)))


def forgive(connection: Connection, batch: Batch) -> None:
    """Forget the failures of its earlier steps, unless there has been another since."""
    unchanged = update(batches).filter_by(id=batch.id, failures=batch.failures)
    connection.execute(unchanged.values(failures=0))


def count(connection: Connection, batch: Batch, with_usage: bool = False) -> Totals:
    """The counts come from an index. Adding up the usage reads every job."""
    if batch.totals:
        return batch.totals
    ours = jobs.c.batch_id == batch.id
    query = select(jobs.c.status, func.count()).where(ours).group_by(jobs.c.status)
    counts = Counter(dict(connection.execute(query).all()))
    usage = Usage()
    if with_usage:
        columns = jobs.c["prompt_tokens", "cached_tokens", "completion_tokens"]
        sums = connection.execute(select(*map(func.sum, columns)).where(ours)).one()
        usage = Usage(*(int(total or 0) for total in sums))
    return Totals(
        completed=counts[Status.COMPLETED],
        failed=counts[Status.FAILED] + batch.refused,
        cancelled=counts[Status.CANCELLED],
        expired=counts[Status.EXPIRED],
        usage=usage,
    )


def has_unfinished_jobs(connection: Connection, batch_id: str) -> bool:
    return connection.scalar(_lines(batch_id, *_UNDER_WAY).limit(1)) is not None


def stop_some_jobs(
    connection: Connection, batch: Batch, why: Failure, limit: int
) -> tuple[list[str], bool]:
    """End some queued lines. Returns their ids, and whether any line has still to end.

    A running line is left for its worker to end, because only the worker knows its usage. The
    worker sees a deadline pass by itself, and must be asked to stop for any other reason.
    """
    assert batch.ending
    if batch.ending != Status.EXPIRED:
        running = update(jobs).filter_by(batch_id=batch.id, status=Status.RUNNING)
        connection.execute(running.where(~jobs.c.cancel_requested).values(cancel_requested=True))
    job_ids = connection.scalars(_lines(batch.id, Status.QUEUED).limit(limit)).all()
    still_queued = jobs.c.id.in_(job_ids) & (jobs.c.status == Status.QUEUED)
    stopped = end_where(connection, still_queued, Outcome(batch.ending, error=why))
    return stopped, connection.scalar(_lines(batch.id, *_UNDER_WAY).limit(1)) is not None


def _lines(batch_id: str, *statuses: Status) -> Select[str]:
    return select(jobs.c.id).where(jobs.c.batch_id == batch_id, jobs.c.status.in_(statuses))


def _encoded(values: dict[str, Any]) -> dict[str, Any]:
    return {name: codec.encode(v) if name in _JSON_COLUMNS else v for name, v in values.items()}


def _batch(row: Row[*tuple[Any, ...]]) -> Batch:
    values: dict[str, Any] = row._asdict() | {
        "stage": Stage(row.stage),
        "ending": row.ending and Status(row.ending),
    }
    for name, kind in _JSON_COLUMNS.items():
        values[name] = values[name] and codec.decode(values[name], kind)
    return Batch(**values)

"""What `radixq status` reports. These fields are its JSON."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from radixq_gateway.jobs.results import batch_status
from radixq_shared.health import Health, assess
from radixq_shared.store.models import summaries
from radixq_shared.store.processes import Process, alive
from radixq_shared.store.reports import activity, overview


@dataclass(frozen=True)
class BatchSummary:
    id: str
    key_name: str | None
    status: str
    total: int
    completed: int
    failed: int
    cancelled: int
    expired: int
    created_at: datetime


@dataclass(frozen=True)
class Report:
    time: datetime
    health: Health
    queues: list[overview.Queue]
    workers: list[overview.WorkerStatus]
    processes: list[Process]  # the gateways and tasks
    activity: activity.Activity
    batches: list[BatchSummary]
    usage_today: list[overview.KeyUsage]


def read_report(connection: Connection, minutes: int) -> Report:
    queues, workers = overview.queues(connection), overview.fleet(connection)
    processes, time = alive(connection), overview.clock(connection)
    recent = activity.between(connection, time - timedelta(minutes=minutes), time)
    return Report(
        time=time,
        health=assess(queues, workers, processes, recent, summaries.is_scaled_to_zero(connection)),
        queues=queues,
        workers=workers,
        processes=processes,
        activity=recent,
        batches=[_summary(progress) for progress in overview.recent_batches(connection, limit=5)],
        usage_today=overview.usage_today(connection),
    )


def _summary(progress: overview.Progress) -> BatchSummary:
    batch, totals = progress.batch, progress.totals
    counts = batch.size, totals.completed, totals.failed, totals.cancelled, totals.expired
    return BatchSummary(batch.id, batch.key_name, batch_status(batch), *counts, batch.created_at)

"""The fleet's throughput, failures and latency in a span of time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from radixq_shared.jobs import Status
from radixq_shared.store.reports.retries import NEVER_RETRIED
from radixq_shared.store.schema import DIRECT, ENDED, jobs
from radixq_shared.store.sql.clock import ms_between

LATENCY_SAMPLE = 1000
# A job's end is committed a little after its timestamp. Only a retry changes a span this old.
SETTLE_SECONDS = 10

# A chart runs these for each of its buckets, and building them would take longer than that.
_SPAN = ENDED, jobs.c.finished_at >= bindparam("start"), jobs.c.finished_at < bindparam("end")
_TOTALS = select(
    func.count(),
    func.count().filter(jobs.c.error_status >= 500),
    *map(func.sum, jobs.c["prompt_tokens", "cached_tokens", "completion_tokens"]),
).where(*_SPAN)
_TIMINGS = (
    select(
        ms_between(jobs.c.created_at, jobs.c.started_at),
        ms_between(jobs.c.created_at, jobs.c.finished_at),
        jobs.c.prefill_ms,
    )
    .where(*_SPAN, DIRECT, jobs.c.status == Status.COMPLETED, NEVER_RETRIED)
    .order_by(jobs.c.finished_at.desc())
    .limit(LATENCY_SAMPLE)
)


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p95_ms: float


@dataclass(frozen=True)
class Activity:
    """Totals for the jobs that ended in the span."""

    start: datetime
    end: datetime
    requests: int
    failures: int  # expired, or failed other than by the client's mistake
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    # From acceptance, of the span's last `LATENCY_SAMPLE` completed jobs outside batches.
    # Retried jobs are left out, since their times include the wait for someone to retry them.
    queue: Latency | None
    first_token: Latency | None
    total: Latency | None


def between(connection: Connection, start: datetime, end: datetime) -> Activity:
    """From `start` until just before `end`, which are in UTC. It reads each of those jobs."""
    span = {"start": start, "end": end}
    totals = connection.execute(_TOTALS, span).one()
    requests, failed, prompt, cached, completion = (int(total or 0) for total in totals)
    times: Sequence[Any] = connection.execute(_TIMINGS, span).all() if requests else []
    return Activity(
        start=start,
        end=end,
        requests=requests,
        failures=failed,
        prompt_tokens=prompt,
        cached_tokens=cached,
        completion_tokens=completion,
        queue=_latency(queue for queue, _, _ in times),
        first_token=_latency(queue + prefill for queue, _, prefill in times if prefill is not None),
        total=_latency(total for _, total, _ in times),
    )


def _latency(times: Iterable[float]) -> Latency | None:
    if ordered := sorted(times):
        return Latency(*(ordered[math.ceil(len(ordered) * share) - 1] for share in (0.5, 0.95)))
    return None

"""Jobs that had ended and were queued again by `radixq jobs retry`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from radixq_shared.store.schema import jobs, retries

# When a job was last retried, or else when it was accepted.
QUEUED_SINCE = func.coalesce(
    select(func.max(retries.c.retried_at)).where(retries.c.job_id == jobs.c.id).scalar_subquery(),
    jobs.c.created_at,
)
NEVER_RETRIED = ~select(retries.c.job_id).where(retries.c.job_id == jobs.c.id).exists()


@dataclass(frozen=True)
class Retry:
    ending: str  # the `Status` that the job had
    ended_at: datetime
    retried_at: datetime


def of_jobs(connection: Connection, job_ids: Collection[str]) -> dict[str, list[Retry]]:
    """Each job's retries, oldest first."""
    found: dict[str, list[Retry]] = {job_id: [] for job_id in job_ids}
    columns = retries.c["job_id", "ending", "ended_at", "retried_at"]
    query = select(*columns).where(retries.c.job_id.in_(job_ids)).order_by(retries.c.dispatch)
    for job_id, ending, ended_at, retried_at in connection.execute(query):
        found[job_id].append(Retry(ending, ended_at, retried_at))
    return found


def undone_ends(connection: Connection, since: datetime) -> list[datetime]:
    """When the jobs that were retried since then had ended."""
    return list(connection.scalars(select(retries.c.ended_at).where(retries.c.retried_at >= since)))

"""Counting each of a job's tokens once, although attempts, clients and workers come and go.

A job that runs once and is finished by its worker needs none of this. For the others,
`partial_usage` is how far the answer is known to have got, and `earlier_usage` is what the job
used before `radixq jobs retry` started it again.
"""

from collections.abc import Collection
from operator import add

from msgspec.structs import asdict, astuple
from sqlalchemy import Connection, select, update

from radixq_shared.jobs import Status, Usage
from radixq_shared.store.jobs import checkpoints, costs
from radixq_shared.store.schema import jobs
from radixq_shared.store.sql import codec

_COUNTS = jobs.c["prompt_tokens", "cached_tokens", "completion_tokens"]
_ROWS = select(*jobs.c["id", "status", "finished_at", "earlier_usage", "partial_usage"], *_COUNTS)


def record(connection: Connection, job_id: str, usage: Usage) -> None:
    """Note that a job's answer got at least this far. The job may have ended since."""
    this_job = jobs.c.id == job_id
    row = connection.execute(_ROWS.where(this_job).with_for_update()).one_or_none()
    if row is None or row.status == Status.COMPLETED:
        return
    if row.finished_at is None:
        values = {"partial_usage": codec.encode(_most(_decode(row.partial_usage), usage))}
    else:
        values = asdict(_most(Usage(*row[-3:]), _sum(_decode(row.earlier_usage), usage)))
    connection.execute(update(jobs).where(this_job).values(values))


def settle(connection: Connection, job_ids: Collection[str]) -> dict[str, Usage]:
    """Add earlier attempts' tokens to jobs that this transaction has just ended.

    Returns the usage of each one's last answer.
    """
    settled = {}
    for row in connection.execute(_ROWS.where(jobs.c.id.in_(job_ids))).all():
        usage = Usage(*row[-3:])
        if row.status != Status.COMPLETED:
            # A worker that was killed has reported nothing, but may have left a checkpoint.
            saved = sum(len(delta.token_ids) for delta in checkpoints.read(connection, row.id))
            usage = _most(usage, _decode(row.partial_usage), Usage(completion_tokens=saved))
        total = _sum(_decode(row.earlier_usage), usage)
        if total != Usage(*row[-3:]):
            connection.execute(update(jobs).where(jobs.c.id == row.id).values(asdict(total)))
        settled[row.id] = usage
    return settled


def set_aside(connection: Connection, job_id: str) -> None:
    """Keep the tokens of an ended job, which this transaction is about to run again."""
    this_job = jobs.c.id == job_id
    earlier = Usage(*connection.execute(select(*_COUNTS).where(this_job)).one())
    values = {"earlier_usage": codec.encode(earlier), "partial_usage": None}
    connection.execute(update(jobs).where(this_job).values(values))
    costs.waive(connection, job_id, earlier)


def _decode(stored: str | None) -> Usage:
    return codec.decode(stored, Usage) if stored else Usage()


def _most(*usages: Usage) -> Usage:
    return Usage(*map(max, *map(astuple, usages)))


def _sum(first: Usage, second: Usage) -> Usage:
    return Usage(*map(add, astuple(first), astuple(second)))

"""Finding an end user's jobs, and erasing their lines from batches that others share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import sha256

from sqlalchemy import Connection, Select, bindparam, case, select, update

from radixq_shared.jobs import PURGED
from radixq_shared.store import audit
from radixq_shared.store.audit import Actor
from radixq_shared.store.batch import line_results
from radixq_shared.store.batch.batches import Batch
from radixq_shared.store.erasure import of_jobs
from radixq_shared.store.jobs import search_text
from radixq_shared.store.jobs.purging import SLICE
from radixq_shared.store.schema import batch_lines, batches, files, job_contents, jobs
from radixq_shared.store.schema import line_results as results
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.paging import owned
from radixq_shared.store.tenants import teams
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY


@dataclass(frozen=True)
class EndUser:
    id: str
    tenant: str | None  # None: whichever team gave that id


def begin(connection: Connection, actor: Actor, id: str, team: str | None) -> EndUser:
    """The id is content, so the audit log gets only its digest."""
    tenant = None if team is None else teams.find(connection, team).id
    audit.record(connection, actor, "end_user.erase", sha256(id.encode()).hexdigest(), team=team)
    return EndUser(id, tenant)


def job_ids(connection: Connection, user: EndUser) -> Sequence[str]:
    """Some of those that still have content."""
    return connection.scalars(_jobs_of(user).limit(SLICE)).all()


def input_file_ids(connection: Connection, user: EndUser) -> Sequence[str]:
    """Every file that may have a line of theirs."""
    query = select(files.c.id).where(files.c.purpose == "batch", owned(files, user.tenant))
    return connection.scalars(query).all()


def batches_from(connection: Connection, file_id: str) -> Sequence[str]:
    return connection.scalars(select(batches.c.id).filter_by(input_file_id=file_id)).all()


def stored_lines(connection: Connection, user: EndUser) -> dict[str, list[int]]:
    """By batch, the numbers of the lines whose jobs still name the user."""
    query = select(*results.c["batch_id", "number"]).where(results.c.job_id.in_(_jobs_of(user)))
    found: dict[str, list[int]] = {}
    for batch_id, number in connection.execute(query):
        found.setdefault(batch_id, []).append(number)
    return found


def erase_lines(connection: Connection, batch: Batch, numbers: Collection[int]) -> list[str] | None:
    """Returns the ids of their jobs, or None if the batch has left its stage."""
    unchanged = select(batches.c.id).filter_by(id=batch.id, stage=batch.stage)
    if not connection.scalar(unchanged.with_for_update()):
        return None
    line = (batch_lines.c.batch_id == batch.id) & (batch_lines.c.number == bindparam("line"))
    refusal = case((batch_lines.c.refusal.is_not(None), codec.encode(PURGED)))
    renamed = update(batch_lines).where(line).values(custom_id=bindparam("name"), refusal=refusal)
    connection.execute(renamed, [{"line": n, "name": codec.encode(stand_in(n))} for n in numbers])
    job_ids = line_results.purge_numbers(connection, batch.id, numbers)
    of_jobs.erase(connection, job_ids, JOB_EVENTS_ONLY)
    return job_ids


def stand_in(number: int) -> str:
    """What an erased line has for its `custom_id`."""
    return f"(erased {number})"


def _jobs_of(user: EndUser) -> Select[str]:
    query = select(jobs.c.id).join_from(job_contents, jobs).where(owned(jobs, user.tenant))
    return query.where(job_contents.c.end_user == search_text.of_name(user.id))

"""Finding jobs by their metadata."""

import hashlib
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, exists, insert, select

from radixq_shared.store.schema import job_labels, jobs
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.paging import owned


def attach(connection: Connection, job_id: str, metadata: Mapping[str, str]) -> None:
    if metadata:
        rows = [{"job_id": job_id, "label": _label(*pair)} for pair in metadata.items()]
        copies = {
            column.name: select(column).where(jobs.c.id == job_id).scalar_subquery()
            for column in jobs.c["tenant", "created_at"]
        }
        connection.execute(insert(job_labels).values(copies), rows)


def matching(metadata: Mapping[str, str], tenant: str | None) -> list[ColumnElement[bool]]:
    """Conditions that join a job to the first pair's row of `job_labels`, and ask for the rest."""
    first, *rest = (_label(*pair) for pair in metadata.items())
    other = job_labels.alias()
    more = (exists().where(other.c.job_id == jobs.c.id, other.c.label == label) for label in rest)
    return [
        job_labels.c.job_id == jobs.c.id,
        job_labels.c.label == first,
        owned(job_labels, tenant),
        *more,
    ]


def _label(name: str, value: str) -> str:
    return hashlib.sha256(codec.encode((name, value)).encode()).hexdigest()

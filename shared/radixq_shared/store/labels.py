"""Finding jobs by their metadata."""

import hashlib
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, exists, insert, select

from radixq_shared.store import codec
from radixq_shared.store.schema import job_labels, jobs


def attach(connection: Connection, job_id: str, metadata: Mapping[str, str]) -> None:
    if metadata:
        rows = [{"job_id": job_id, "label": _label(*pair)} for pair in metadata.items()]
        created_at = select(jobs.c.created_at).where(jobs.c.id == job_id).scalar_subquery()
        connection.execute(insert(job_labels).values(created_at=created_at), rows)


def matching(metadata: Mapping[str, str]) -> list[ColumnElement[bool]]:
    """Conditions that join a job to the first pair's row of `job_labels`, and ask for the rest."""
    first, *rest = (_label(*pair) for pair in metadata.items())
    other = job_labels.alias()
    more = (exists().where(other.c.job_id == jobs.c.id, other.c.label == label) for label in rest)
    return [job_labels.c.job_id == jobs.c.id, job_labels.c.label == first, *more]


def _label(name: str, value: str) -> str:
    return hashlib.sha256(codec.encode((name, value)).encode()).hexdigest()

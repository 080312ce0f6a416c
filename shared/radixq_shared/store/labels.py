"""Finding jobs by their metadata."""

import hashlib
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, insert, select

from radixq_shared.store import codec
from radixq_shared.store.schema import job_labels, jobs


def attach(connection: Connection, job_id: str, metadata: Mapping[str, str]) -> None:
    if metadata:
        rows = [{"job_id": job_id, "label": _label(*pair)} for pair in metadata.items()]
        connection.execute(insert(job_labels), rows)


def has(name: str, value: str) -> ColumnElement[bool]:
    return jobs.c.id.in_(
        select(job_labels.c.job_id).where(job_labels.c.label == _label(name, value))
    )


def _label(name: str, value: str) -> str:
    return hashlib.sha256(codec.encode((name, value)).encode()).hexdigest()

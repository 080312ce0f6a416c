"""A batch's lines: where each is in the input file, and what became of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from radixq_shared.jobs import Failure
from radixq_shared.store.schema import batch_lines
from radixq_shared.store.sql import codec


@dataclass(frozen=True)
class Line:
    number: int
    custom_id: str
    start: int
    size: int
    job_id: str | None = None
    refusal: Failure | None = None


def add(connection: Connection, batch_id: str, lines: Sequence[Line]) -> None:
    if lines:
        rows = [vars(line) | {"custom_id": codec.encode(line.custom_id)} for line in lines]
        connection.execute(insert(batch_lines).values(batch_id=batch_id), rows)


def numbers_of(
    connection: Connection, batch_id: str, custom_ids: Collection[str]
) -> dict[str, int]:
    """The lines that have taken any of these ids."""
    taken = batch_lines.c.custom_id.in_([codec.encode(id) for id in custom_ids])
    query = select(batch_lines).where(batch_lines.c.batch_id == batch_id, taken)
    return {codec.decode(row.custom_id, str): row.number for row in connection.execute(query)}


def after(connection: Connection, batch_id: str, number: int, limit: int) -> list[Line]:
    rows = connection.execute(
        select(batch_lines)
        .where(batch_lines.c.batch_id == batch_id, batch_lines.c.number > number)
        .order_by(batch_lines.c.number)
        .limit(limit)
    )
    return [
        Line(
            row.number,
            codec.decode(row.custom_id, str),
            row.start,
            row.size,
            row.job_id,
            row.refusal and codec.decode(row.refusal, Failure),
        )
        for row in rows
    ]


def settle(connection: Connection, batch_id: str, lines: Sequence[Line]) -> None:
    """Record each line's job or refusal."""
    ours = (batch_lines.c.batch_id == batch_id) & (batch_lines.c.number == bindparam("line"))
    rows = [
        {"line": x.number, "job_id": x.job_id, "refusal": x.refusal and codec.encode(x.refusal)}
        for x in lines
    ]
    connection.execute(update(batch_lines).where(ours), rows)


def discard(connection: Connection, batch_id: str, up_to: int | None = None) -> None:
    ours = delete(batch_lines).where(batch_lines.c.batch_id == batch_id)
    connection.execute(ours if up_to is None else ours.where(batch_lines.c.number <= up_to))

"""The lasting record of a batch's lines, which the view `batch_results` joins with their jobs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Exists, case, exists, select, update

from radixq_shared.jobs import Failure, Status
from radixq_shared.store.batch.batch_lines import Line
from radixq_shared.store.jobs import search_text
from radixq_shared.store.schema import job_contents, line_results
from radixq_shared.store.schema.batch_tables import HAS_TEXT
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert

_PURGE = update(line_results).values(custom_id=None, error_message=None, size=None)


@dataclass(frozen=True)
class Result:
    line: Line
    status: Status | None = None  # only if it is not the status of a job
    failure: Failure | None = None  # as the error file gives it


def of(line: Line) -> Result:
    """What is known of a line once it is loaded: its job, or why it was refused."""
    return Result(line, Status.FAILED, line.refusal) if line.refusal else Result(line)


def record(connection: Connection, batch_id: str, results: Sequence[Result]) -> None:
    """Add each line, or the failure of a line that is already on record.

    A line whose job has been purged since then gets the failure's code, but no text back.
    """
    row, columns = upsert(connection, line_results), line_results.c
    failure = {name: row.excluded[name] for name in ("status", "error_code")}
    has_text = columns.size.is_not(None)
    text = {name: case((has_text, row.excluded[name])) for name in ("error_message", "size")}
    is_news = row.excluded.error_code.is_not(None) & columns.error_code.is_(None)
    statement = row.on_conflict_do_update(
        index_elements=line_results.primary_key, set_=failure | text, where=is_news
    )
    connection.execute(statement, [_row(batch_id, result) for result in results])


def if_all_refused(
    connection: Connection, batch_id: str, code: str, limit: int
) -> dict[int, str | None]:
    """The first lines' messages by number, if every line was refused with that code."""
    ours, columns = line_results.c.batch_id == batch_id, line_results.c
    if connection.scalar(select(exists().where(ours, columns.error_code.is_distinct_from(code)))):
        return {}
    first = select(columns.number, columns.error_message).where(ours).order_by(columns.number)
    return dict(connection.execute(first.limit(limit)).all())


def any_with_text(batch_id: ColumnElement[str]) -> Exists:
    return exists().where(line_results.c.batch_id == batch_id, HAS_TEXT)


def purge_of_jobs(connection: Connection, job_ids: Collection[str]) -> None:
    connection.execute(_PURGE.where(line_results.c.job_id.in_(job_ids)))


def purge_numbers(connection: Connection, batch_id: str, numbers: Collection[int]) -> list[str]:
    """Remove the text of these lines, and return the ids of their jobs."""
    theirs = _PURGE.where(line_results.c.batch_id == batch_id, line_results.c.number.in_(numbers))
    return list(filter(None, connection.scalars(theirs.returning(line_results.c.job_id))))


def purge_some(connection: Connection, batch_id: str, limit: int) -> int:
    """Remove the text of up to that many of a batch's lines, and return of how many.

    A line whose job has content is left until that job is purged.
    """
    has_content = exists().where(job_contents.c.job_id == line_results.c.job_id)
    ours = line_results.c.batch_id == batch_id
    with_text = select(line_results.c.number).where(ours, HAS_TEXT, ~has_content).limit(limit)
    if numbers := connection.scalars(with_text).all():
        connection.execute(_PURGE.where(ours, line_results.c.number.in_(numbers)))
    return len(numbers)


def _row(batch_id: str, result: Result) -> dict[str, Any]:
    line, failure = result.line, result.failure
    custom_id = search_text.of_name(line.custom_id)
    message = search_text.of_message(failure.message) if failure else None
    return {
        "batch_id": batch_id,
        "number": line.number,
        "job_id": line.job_id,
        "status": result.status,
        "error_code": failure and failure.code,
        "error_message": message,
        "custom_id": custom_id,
        "size": codec.size(custom_id or "", message or ""),
    }

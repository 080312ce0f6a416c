"""What became of a batch's lines, refused ones too, for an operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, column, func, select, table

from radixq_shared.store.batch import batches
from radixq_shared.store.batch.batches import Batch, Totals
from radixq_shared.store.jobs import search_text
from radixq_shared.store.reports.search import EXCERPT
from radixq_shared.store.schema import jobs


@dataclass(frozen=True, kw_only=True)
class LineResult:
    """A row of the view `batch_results`, with the start of its answer, and its job's usage."""

    batch_id: str
    line: int
    custom_id: str | None
    id: str | None  # of its job; a refused line has none
    status: str
    error_code: str | None
    error_message: str | None
    answer: str | None
    prompt_tokens: int | None
    completion_tokens: int | None


@dataclass(frozen=True)
class Reason:
    """The lines that did not complete and have the same code."""

    status: str
    error_code: str
    lines: int
    first_line: int
    error_message: str | None  # that of the first line


@dataclass(frozen=True)
class Summary:
    batch: Batch
    totals: Totals
    reasons: list[Reason]  # the commonest first


@dataclass(frozen=True, kw_only=True)
class LineFilter:
    only_unsuccessful: bool = False
    error_code: str | None = None
    custom_id: str | None = None


_NAMES = ("batch_id", "line", "custom_id", "id", "status", "error_code", "error_message")
_results = table("batch_results", *map(column, (*_NAMES, "answer")))
_UNSUCCESSFUL = _results.c.error_code.is_not(None)


def summary(connection: Connection, batch_id: str) -> Summary | None:
    """It reads each of the batch's lines."""
    if (batch := batches.read(connection, batch_id)) is None:
        return None
    ours, group = _results.c.batch_id == batch_id, _results.c["status", "error_code"]
    counts = select(*group, func.count(), func.min(_results.c.line)).where(ours, _UNSUCCESSFUL)
    message = select(_results.c.error_message).where(ours)
    reasons = []
    rows: Sequence[Any] = connection.execute(counts.group_by(*group)).all()
    for status, code, count, first in rows:
        example = connection.scalar(message.where(_results.c.line == first))
        reasons.append(Reason(status, code, count, first, example))
    reasons.sort(key=lambda reason: (-reason.lines, reason.first_line))
    return Summary(batch, batches.count(connection, batch, with_usage=True), reasons)


def lines(
    connection: Connection,
    batch_id: str,
    wanted: LineFilter,
    limit: int,
    after: int = 0,
    before: int | None = None,
) -> tuple[list[LineResult], bool]:
    """A page in the file's order, and whether more lines lie beyond it.

    It has the first lines after line `after`, or if `before` is given, the last lines before that.
    """
    line = _results.c.line
    query = _lines().where(_results.c.batch_id == batch_id, line > after, *_matching(wanted))
    if before is None:
        found = _read(connection, query.order_by(line).limit(limit + 1))
        return found[:limit], len(found) > limit
    found = _read(connection, query.where(line < before).order_by(line.desc()).limit(limit + 1))
    return found[:limit][::-1], len(found) > limit


def with_custom_id(connection: Connection, custom_id: str, limit: int) -> list[LineResult]:
    """In any batch, the newest first."""
    query = _lines().where(*_matching(LineFilter(custom_id=custom_id)))
    # Without the concatenation, a planner might walk through all batches in this order.
    return _read(connection, query.order_by(_results.c.batch_id.concat("").desc()).limit(limit))


def _matching(wanted: LineFilter) -> list[Any]:
    conditions: list[Any] = [_UNSUCCESSFUL] if wanted.only_unsuccessful else []
    if wanted.error_code:
        conditions.append(_results.c.error_code == wanted.error_code)
    if wanted.custom_id is not None:
        conditions.append(_results.c.custom_id == (search_text.of_name(wanted.custom_id) or ""))
    return conditions


def _lines() -> Select[*tuple[Any, ...]]:
    usage = (
        select(tokens).where(jobs.c.id == _results.c.id).scalar_subquery().label(tokens.name)
        for tokens in jobs.c["prompt_tokens", "completion_tokens"]
    )
    excerpt = func.substr(_results.c.answer, 1, EXCERPT).label("answer")
    return select(*_results.c[_NAMES], excerpt, *usage)


def _read(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[LineResult]:
    return [LineResult(**row._asdict()) for row in connection.execute(query)]

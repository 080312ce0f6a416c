"""Finding requests for an operator, among millions and by criteria that have no index.

A search reads one bounded slice of the history at a time, newest first, and says where to go on.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Numeric,
    ScalarSelect,
    Text,
    case,
    column,
    func,
    literal,
    select,
    table,
    true,
    tuple_,
)

from radixq_shared.ids import is_id
from radixq_shared.jobs import Status
from radixq_shared.store.jobs import search_text
from radixq_shared.store.schema import DIRECT, UNSUCCESSFUL, batches, job_contents, jobs
from radixq_shared.store.sql.clock import Timestamp, now

SLICE = 20_000
TEXT_SLICE = 1_000  # since each of these may be a long prompt
FEW = 2_000  # jobs of one name. A commoner name is looked for slice by slice.
EXCERPT = 160  # characters, of which `LEAD` come before a match
LEAD = 30
UNSUCCESSFUL_STATUSES = (Status.FAILED, Status.CANCELLED, Status.EXPIRED)


@dataclass(frozen=True, kw_only=True)
class LogEntry:
    """A row of the view `request_log`, without its metadata."""

    id: str
    created_at: datetime
    finished_at: datetime | None
    endpoint: str
    model: str
    key_name: str | None
    batch_id: str | None
    status: str
    error_code: str | None
    worker: str | None
    attempts: int
    images: int
    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    queue_ms: float | None
    first_token_ms: float | None
    total_ms: float | None
    request_id: str | None
    custom_id: str | None
    finish_reason: str | None
    end_user: str | None
    client_request_id: str | None
    line: int | None
    team: str | None
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class Hit(LogEntry):
    # Excerpts, which are None if the content is not stored.
    prompt: str | None
    answer: str | None


@dataclass(frozen=True, kw_only=True)
class Criteria:
    text: str = ""  # any id, or words of the prompt or the answer, in any case
    statuses: tuple[Status, ...] = ()
    error_code: str | None = None
    server_faults: bool = False  # only the failures that were not the client's mistake
    ended_since: datetime | None = None
    end_user: str | None = None
    custom_id: str | None = None
    model: str | None = None
    key_name: str | None = None
    worker: str | None = None
    batch_id: str | None = None
    with_batches: bool = False  # their lines, even without a `batch_id`
    slower_than: float | None = None  # in seconds; a job that has not ended counts by its age


@dataclass(frozen=True)
class Place:
    """A cursor: just before one job, or without an id, before all jobs created at that time."""

    before: datetime
    before_id: str = ""


_TYPES = {"cost": Numeric(asdecimal=False)}
_log = table(
    "request_log",
    *(
        column(name, Timestamp if name.endswith("_at") else _TYPES.get(name))
        for name in LogEntry.__annotations__
    ),
)
_OWN_IDS = "id", "request_id"
_CLIENT_IDS = "custom_id", "client_request_id"
_NEWEST_FIRST = _log.c.created_at.desc(), _log.c.id.desc()


def entry(connection: Connection, job_id: str) -> LogEntry | None:
    row = connection.execute(select(_log).where(_log.c.id == job_id)).one_or_none()
    return LogEntry(**row._asdict()) if row else None


def known_as(connection: Connection, name: str, limit: int) -> list[str]:
    """The newest jobs that have this as any of their ids. Only radixq's own ids are unique."""
    if is_id(name) and (ids := _look_up(connection, name, *_OWN_IDS)):
        return ids
    return _named(connection, Criteria(text=name), limit)


def find(
    connection: Connection, wanted: Criteria, start: Place | None, limit: int
) -> tuple[list[Hit], Place | None]:
    """At most `limit` hits in the slice that begins at `start`, and where to go on, if anywhere.

    A request's id or `request_id` finds that request alone, and a batch's id finds its lines. The
    requests that their clients named by the text come first, as a slice of their own.
    """
    if is_id(wanted.text):
        if ids := _look_up(connection, wanted.text, *_OWN_IDS):
            return _hits(connection, ids, ""), None
        if connection.scalar(select(batches.c.id).filter_by(id=wanted.text)):
            wanted = replace(wanted, text="", batch_id=wanted.text)
    if wanted.text and start is None and (named := _named(connection, wanted, limit)):
        return _hits(connection, named, ""), Place(connection.execute(select(now(1))).scalar_one())
    return _in_slice(connection, wanted, start, limit)


def _look_up(connection: Connection, name: str, *columns: str) -> list[str]:
    """The jobs that have the name in any of the columns, up to `FEW` for each.

    These queries stand alone. PostgreSQL keeps no statistics of users' text, so it takes every name
    for a common one, and would read an ordered query's whole history in search of it.
    """
    stored = search_text.of_name(name) or ""
    queries = (select(_log.c.id).where(_log.c[each] == stored).limit(FEW) for each in columns)
    return [job_id for query in queries for job_id in connection.scalars(query)]


def _named(connection: Connection, wanted: Criteria, limit: int) -> list[str]:
    """The newest requests that have the text as the client's own id, batches' lines included."""
    if not (named := _look_up(connection, wanted.text, *_CLIENT_IDS)):
        return []
    others = replace(wanted, text="", with_batches=True)
    conditions = [*_indexed(connection, others), *_unindexed(connection, others)]
    query = select(_log.c.id).where(_log.c.id.in_(named), *conditions).order_by(*_NEWEST_FIRST)
    return list(connection.scalars(query.limit(limit)))


def _in_slice(
    connection: Connection, wanted: Criteria, start: Place | None, limit: int
) -> tuple[list[Hit], Place | None]:
    scope = _indexed(connection, wanted)
    if start:
        mark = tuple_(literal(start.before, Timestamp), literal(start.before_id))
        scope.append(tuple_(_log.c.created_at, _log.c.id) < mark)
    moments = select(_log.c.created_at).where(*scope).order_by(_log.c.created_at.desc())
    floor = connection.scalar(moments.offset(TEXT_SLICE if wanted.text else SLICE).limit(1))
    in_slice = _log.c.created_at >= floor if floor else true()
    matches = select(_log.c.id).where(*scope, in_slice, *_unindexed(connection, wanted))
    ids = connection.scalars(matches.order_by(*_NEWEST_FIRST).limit(limit + 1)).all()
    hits = _hits(connection, list(ids[:limit]), wanted.text)
    if len(ids) > limit:
        return hits, Place(hits[-1].created_at, hits[-1].id)
    return hits, Place(floor) if floor else None


def _indexed(connection: Connection, wanted: Criteria) -> list[Any]:
    """The conditions that an index answers. A slice counts only the jobs that meet them."""
    named = (_look_up(connection, name, each) for each, name in _names(wanted).items())
    conditions: list[Any] = [_log.c.id.in_(ids) for ids in named if len(ids) < FEW]
    if wanted.batch_id:
        return [*conditions, _log.c.batch_id == wanted.batch_id]
    if wanted.statuses and set(wanted.statuses) <= set(UNSUCCESSFUL_STATUSES):
        return [*conditions, UNSUCCESSFUL, _log.c.status.in_(wanted.statuses)]
    return [*conditions, UNSUCCESSFUL] if wanted.error_code or wanted.server_faults else conditions


def _unindexed(connection: Connection, wanted: Criteria) -> list[Any]:
    names = ("model", "key_name", "worker", "error_code")
    conditions: list[Any] = [_log.c[n] == value for n in names if (value := getattr(wanted, n))]
    for each, name in _names(wanted).items():  # the concatenation keeps their indexes out of it
        conditions.append(_log.c[each].concat("") == search_text.of_name(name))
    if not (wanted.with_batches or wanted.batch_id or wanted.custom_id):
        conditions.append(DIRECT)
    if wanted.server_faults:
        error_status = select(jobs.c.error_status).where(jobs.c.id == _log.c.id)
        conditions.append(error_status.scalar_subquery() >= 500)
    if wanted.ended_since:
        conditions.append(_log.c.finished_at >= wanted.ended_since)
    if wanted.statuses:
        conditions.append(_log.c.status.in_(wanted.statuses))
    if (seconds := wanted.slower_than) is not None:
        is_overdue = _log.c.total_ms.is_(None) & (_log.c.created_at < now(-seconds))
        conditions.append((_log.c.total_ms > 1000 * seconds) | is_overdue)
    if wanted.text:
        prompt, answer = (
            _position(connection, wanted.text, each) > 0
            for each in job_contents.c["prompt", "answer"]
        )
        conditions.append(_of_content(prompt | answer))
        as_name = search_text.of_name(wanted.text)  # `_named` has found these already
        conditions += [_log.c[each].is_distinct_from(as_name) for each in _CLIENT_IDS]
    return conditions


def _names(wanted: Criteria) -> dict[str, str]:
    return {each: name for each in ("end_user", "custom_id") if (name := getattr(wanted, each))}


def _position(connection: Connection, text: str, whole: ColumnElement[str]) -> ColumnElement[int]:
    """Where the text first occurs, in any case, counting from 1. It is 0 if it does not."""
    if connection.dialect.name != "sqlite":
        return func.strpos(func.lower(whole), func.lower(text))
    # SQLite's own `lower` knows only ASCII.
    driver: Any = connection.connection.dbapi_connection
    driver.create_function("unicode_lower", 1, lambda value: value and value.lower())
    return func.instr(func.unicode_lower(whole), text.lower())


def _of_content(value: ColumnElement[Any]) -> ScalarSelect[Any]:
    """Not a join, which a planner might answer by reading every prompt that there is."""
    return select(value).where(job_contents.c.job_id == _log.c.id).scalar_subquery()


def _hits(connection: Connection, ids: list[str], text: str) -> list[Hit]:
    """Without a match, a prompt's end is shown: its start is often the same in every request."""

    def excerpt(whole: ColumnElement[str], otherwise: Any) -> ScalarSelect[Any]:
        at = _position(connection, text, whole)
        wanted = case((at > 0, at - LEAD), else_=otherwise) if text else otherwise
        start = case((wanted > 1, wanted), else_=1)
        ellipsis = case((wanted > 1, "…"), else_="")
        return _of_content(ellipsis.concat(func.substr(whole, start, EXCERPT, type_=Text)))

    prompt, answer = job_contents.c["prompt", "answer"]
    query = select(
        _log,
        excerpt(prompt, func.length(prompt) - EXCERPT + 1).label("prompt"),
        excerpt(answer, literal(1)).label("answer"),
    )
    rows = connection.execute(query.where(_log.c.id.in_(ids)).order_by(*_NEWEST_FIRST))
    return [Hit(**row._asdict()) for row in rows]

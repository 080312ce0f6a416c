"""Time by the database's clock: the one clock that all the machines of a fleet share."""

from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Date,
    DateTime,
    Dialect,
    Float,
    TypeDecorator,
    literal_column,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Timestamp(TypeDecorator[datetime]):
    """A moment that reads back in UTC, although SQLite stores no time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class _Now(FunctionElement[datetime]):
    type = Timestamp()
    inherit_cache = True


def now(plus_seconds: float | ColumnElement[float] | None = None) -> FunctionElement[datetime]:
    return _Now(literal_column("0") if plus_seconds is None else type_coerce(plus_seconds, Float))


@compiles(_Now, "postgresql")
def _postgresql_now(element: _Now, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    return f"(statement_timestamp() + make_interval(secs => {seconds}))"


@compiles(_Now, "sqlite")
def _sqlite_now(element: _Now, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    return f"strftime('%Y-%m-%d %H:%M:%f000', 'now', {seconds} || ' seconds')"


class ms_between(FunctionElement[float]):
    """From one timestamp to another, in whole milliseconds, as `request_log` gives them."""

    type = Float()
    inherit_cache = True


@compiles(ms_between, "postgresql")
def _postgresql_ms(element: ms_between, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(each, **options) for each in element.clauses)
    return f"round(date_part('epoch', {end} - {start}) * 1000)"


@compiles(ms_between, "sqlite")
def _sqlite_ms(element: ms_between, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(each, **options) for each in element.clauses)
    return f"round((julianday({end}) - julianday({start})) * 86400000)"


class today(FunctionElement[date]):
    """In UTC."""

    type = Date()
    inherit_cache = True


@compiles(today, "postgresql")
def _postgresql_today(element: today, compiler: SQLCompiler, **options: Any) -> str:
    return "(statement_timestamp() AT TIME ZONE 'UTC')::date"


@compiles(today, "sqlite")
def _sqlite_today(element: today, compiler: SQLCompiler, **options: Any) -> str:
    return "date('now')"


class month_start(FunctionElement[datetime]):
    """Of this month, in UTC."""

    type = Timestamp()
    inherit_cache = True


@compiles(month_start, "postgresql")
def _postgresql_month(element: month_start, compiler: SQLCompiler, **options: Any) -> str:
    return "date_trunc('month', statement_timestamp(), 'UTC')"


@compiles(month_start, "sqlite")
def _sqlite_month(element: month_start, compiler: SQLCompiler, **options: Any) -> str:
    return "strftime('%Y-%m-01 00:00:00.000000', 'now')"

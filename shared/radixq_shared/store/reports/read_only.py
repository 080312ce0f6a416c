"""An admin's own query, which the database itself keeps from writing."""

import sqlite3
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from radixq_shared.errors import CommandError, first_line
from radixq_shared.store.sql.database import Database

_SQLITE_READS = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_SQLITE_SCHEMA_PRAGMAS = frozenset({"table_info", "table_list", "index_list", "index_info"})
_QUERY_CANCELED = "57014"


def query(
    database: Database, sql: str, timeout: float = 30
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Run one statement, and return its column names and rows."""
    guard = _sqlite_guard if database.is_sqlite else _postgresql_guard
    try:
        with database.browsing(timeout) as connection:
            connection.detach()  # the guards must not go back into the pool
            guard(connection)
            result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
            if not result.returns_rows:
                raise CommandError("The statement returns no rows; only queries are allowed.")
            return list(result.keys()), [tuple(row) for row in result]
    except DBAPIError as error:
        reason = first_line(error.orig or error)
        if reason in ("not authorized", "authorization denied"):
            reason = "only read-only queries are allowed"
        if reason == "interrupted" or getattr(error.orig, "sqlstate", None) == _QUERY_CANCELED:
            reason = f"it was stopped after {timeout:g} s. Allow it more with --timeout."
        raise CommandError(f"The query failed: {reason}") from error


def _sqlite_guard(connection: Connection) -> None:
    def authorize(action: int, subject: str | None, *_: object) -> int:
        describes = action == sqlite3.SQLITE_PRAGMA and subject in _SQLITE_SCHEMA_PRAGMAS
        return sqlite3.SQLITE_OK if action in _SQLITE_READS or describes else sqlite3.SQLITE_DENY

    driver: Any = connection.connection.dbapi_connection
    driver.set_authorizer(authorize)


def _postgresql_guard(connection: Connection) -> None:
    from radixq_shared.store.sql.postgresql.connections import OneStatementCursor

    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    connection.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")  # for CURRENT_DATE, as on SQLite
    # Turning a large result into rows takes longer than radixq's own transactions may idle.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    # A single statement cannot COMMIT and then go on to write.
    driver: Any = connection.connection.dbapi_connection
    driver.cursor_factory = OneStatementCursor

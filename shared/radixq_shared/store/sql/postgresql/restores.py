"""A database that is being restored in place is unavailable, like one that is down.

`pg_restore` drops the tables, creates them, fills them and only then adds their constraints. In
between, a read would find a valid key unknown, and a write could add a row that the dump has too.
"""

from typing import Any

import psycopg
from psycopg.errors import InvalidColumnReference, InvalidSchemaName, UndefinedTable
from sqlalchemy import Engine, event, exc
from sqlalchemy.engine import ExceptionContext

from radixq_shared.store.schema import metadata

# Every write begins with an upsert, which fails with the last of these while it has no primary key.
_SIGNS = (InvalidSchemaName, UndefinedTable, InvalidColumnReference)
_COUNT_KEYS = """
    SELECT count(*) FROM pg_constraint
    WHERE contype IN ('p', 'f') AND conrelid IN (SELECT to_regclass(unnest(%s::text[])))
"""


class RestoreWatch:
    """From the first sign of a restore, no connection is handed out until the schema is whole."""

    def __init__(self, engine: Engine) -> None:
        self._is_suspected = False
        event.listen(engine, "handle_error", self._on_error, retval=True)
        event.listen(engine, "checkout", self._on_checkout)

    def _on_error(self, context: ExceptionContext) -> BaseException | None:
        if not isinstance(context.original_exception, _SIGNS):
            return None
        self._is_suspected = True
        return exc.OperationalError(None, None, context.original_exception)

    def _on_checkout(self, connection: psycopg.Connection[Any], *_: object) -> None:
        if not self._is_suspected:
            return
        tables = metadata.tables
        keys = sum(bool(t.primary_key) + len(t.foreign_key_constraints) for t in tables.values())
        [[found]] = connection.execute(_COUNT_KEYS, [list(tables)], prepare=False)
        if found < keys:
            raise psycopg.OperationalError(
                "some tables or their constraints are missing, as during a restore"
            )
        self._is_suspected = False

"""A pool of connections that keep nothing in their sessions, and follow the primary."""

from typing import Any

from psycopg.errors import ReadOnlySqlTransaction
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext

from radixq_shared.store.sql.postgresql.connections import WatchedConnection
from radixq_shared.store.sql.postgresql.primary import Primary


def create(url: URL) -> Engine:
    """`Database` begins the transactions itself."""
    engine = create_engine(
        url, isolation_level="AUTOCOMMIT", hide_parameters=True, pool_use_lifo=True
    )
    primary = Primary()

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, ___: object, options: dict[str, Any]) -> WatchedConnection:
        return primary.connect(options)

    @event.listens_for(engine, "handle_error")
    def leave_a_standby(context: ExceptionContext) -> None:
        # A pooler keeps our connections open while it moves them to another server.
        if isinstance(context.original_exception, ReadOnlySqlTransaction):
            context.is_disconnect = True

    return engine

"""Finding the primary among the servers that a URL leads to."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts

from radixq_shared.errors import first_line
from radixq_shared.store.sql.postgresql import tls
from radixq_shared.store.sql.postgresql.connections import WatchedConnection

# A server that vanishes without a word is given up after about ten seconds.
_TIMEOUTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
}
# libpq's own test for a standby trusts a greeting, which a pooler repeats long after a promotion.
_WHO_ANSWERS = "SELECT pg_is_in_recovery(), pg_backend_pid(), pg_postmaster_start_time()::text"
_FULL = ("too many clients", "too many connections", "connection slots", "max_client_conn")


class Primary:
    def __init__(self) -> None:
        self._address: tuple[Any, ...] = ()  # where it was last found

    def connect(self, options: Mapping[str, Any]) -> WatchedConnection:
        connection, started_at = self._find(options)
        connection.is_worth_waiting = partial(self._is_still, options, started_at)
        return connection

    def _find(self, options: Mapping[str, Any]) -> tuple[WatchedConnection, str]:
        """Names are looked up anew. A former primary is not waited for, since it is tried last."""
        servers = conninfo_attempts({**_TIMEOUTS, **options})
        failures = []
        for server in sorted(servers, key=lambda server: _address(server) != self._address):
            try:
                found = _open(server)
            except psycopg.OperationalError as error:
                reason = tls.advice(error) or first_line(error)
                where = f"{server.get('host', '')}:{server.get('port', 5432)}: "
                failures.append(reason if len(servers) == 1 else where + reason)
            else:
                self._address = _address(server)
                return found
        raise psycopg.OperationalError("; ".join(dict.fromkeys(failures)))

    def _is_still(self, options: Mapping[str, Any], started_at: str) -> bool:
        """Whether the server that started then is still the primary, and answers others."""
        try:
            connection, current = self._find(options)
        except psycopg.OperationalError as error:
            return any(sign in str(error) for sign in _FULL)
        with closing(connection):
            return current == started_at


def _address(server: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(server.get(name) for name in ("host", "hostaddr", "port"))


def _open(server: Mapping[str, Any]) -> tuple[WatchedConnection, str]:
    """Also returns when the server started, which tells it from any other."""
    options: dict[str, Any] = {**server, **tls.defaults(server)}
    connection = WatchedConnection.connect(autocommit=True, **options)
    try:
        [(is_standby, pid, started_at)] = connection.execute(_WHO_ANSWERS)
        if is_standby and "target_session_attrs" not in server:
            raise psycopg.OperationalError("the server is a standby, not the primary")
    except BaseException:
        connection.close()
        raise
    # A pooler greets with a process id of its own making. Its next transaction may run in another
    # session, which lacks what this one has prepared.
    if pid != connection.info.backend_pid:
        connection.prepare_threshold = None
    return connection, started_at

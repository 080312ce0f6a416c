"""A PostgreSQL primary and its synchronous standby, and the steps of a failover manager."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from benchmarks.servers.local import wait_until
from benchmarks.servers.postgresql import PostgreSQL


class PostgreSQLPair:
    def __init__(self, primary: PostgreSQL, standby: PostgreSQL) -> None:
        self.primary = primary
        self.standby = standby

    @classmethod
    @contextmanager
    def running(
        cls, tablespaces: Sequence[Path | None] = (None, None), **settings: str
    ) -> Iterator[Self]:
        settings = {"wal_keep_size": "256MB", "wal_retrieve_retry_interval": "200ms", **settings}
        with ExitStack() as stack:
            servers = []
            for tablespace in tablespaces:
                folder = stack.enter_context(TemporaryDirectory(prefix="radixq-postgresql-"))
                servers.append(PostgreSQL(Path(folder), settings, tablespace))
                stack.callback(servers[-1].stop)
            pair = cls(*servers)
            pair.primary.create()
            pair.rebuild_standby()
            yield pair

    def url(self, direct_url: str) -> str:
        """The same database, with both servers listed."""
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (self.primary, self.standby))
        return f"postgresql://radixq@{hosts}/{direct_url.rpartition('/')[2]}"

    def promote(self) -> None:
        """Once the primary is stopped or frozen. The new one commits alone, for now."""
        self.primary, self.standby = self.standby, self.primary
        self._set_synchronous("")
        self.primary.promote()

    def rebuild_standby(self) -> None:
        """Returns once a failover would lose nothing."""
        self.standby.stop()
        self.standby.follow(self.primary)
        self._set_synchronous("*")
        self._wait_until_standby("sync_state = 'sync'")
        position = self.primary.sql("SELECT pg_current_wal_lsn()")
        self._wait_until_standby(f"replay_lsn >= '{position}'")

    def _set_synchronous(self, names: str) -> None:
        change = f"ALTER SYSTEM SET synchronous_standby_names = '{names}'"
        self.primary.sql(change, "SELECT pg_reload_conf()")

    def _wait_until_standby(self, condition: str) -> None:
        wait_until(lambda: self.primary.sql(f"SELECT 1 FROM pg_stat_replication WHERE {condition}"))

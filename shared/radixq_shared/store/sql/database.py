"""Connections to SQLite or PostgreSQL, set up so that the two behave alike."""

import fcntl
import math
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from radixq_shared.errors import CommandError, first_line
from radixq_shared.store.sql.disk.reserve_file import ReserveFile
from radixq_shared.store.sql.postgresql import urls

_ADVISORY_LOCK = 0x72616469
_SQLITE_BUSY_SECONDS = 10
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_OWNER_ONLY = 0o600
# A process that freezes in a transaction would keep its jobs' rows from their next owner.
_IDLE_IN_TRANSACTION_SECONDS = 5


class Database:
    def __init__(self, url: str) -> None:
        """Connect, or raise a `CommandError` that says why not."""
        self.url = _parse(url)
        self.reserve = ReserveFile(Path(str(self.url.database))) if self.is_sqlite else None
        try:
            self.engine = _sqlite(self.url) if self.is_sqlite else _postgresql(self.url)
            if self.reserve and self.reserve.is_needed:  # even connecting needs some room
                self.reserve.give_up()
            self.engine.connect().close()
        except (DBAPIError, OSError) as error:
            reason = first_line(getattr(error, "orig", error))
            raise CommandError(f"Cannot open the database {self}: {reason}") from error

    def __str__(self) -> str:
        return urls.describe(self.url)

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @contextmanager
    def writing(self, idle_seconds: int = _IDLE_IN_TRANSACTION_SECONDS) -> Iterator[Connection]:
        if not self.is_sqlite:
            with self.engine.begin() as connection:
                _begin(connection, idle_seconds=idle_seconds)
                yield connection
            return
        # SQLite's own lock is polled with a growing back-off, under which a busy gateway starves a
        # worker's claims for a whole burst. The kernel hands this one over at once.
        with self._file_lock("writer", fcntl.LOCK_EX), self.engine.begin() as connection:
            driver: Any = connection.connection.dbapi_connection
            assert self.reserve
            self.reserve.prepare(driver)
            # A transaction that began as a reader fails at once if it cannot become a writer.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Each statement stands alone. A transaction would take two more round trips, and its
        rollback would make psycopg drop all that the connection has prepared."""
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def browsing(self, seconds: float) -> Iterator[Connection]:
        """For reads that may be slow: the database stops a statement that takes too long."""
        with self.engine.connect() as connection:
            if not self.is_sqlite:
                milliseconds = min(math.ceil(1000 * seconds), 2**31 - 1)
                # Compiling one of the views can take seconds, which the query never wins back.
                settings = f"statement_timeout = {milliseconds}", "jit = off"
                _begin(connection, *settings, idle_seconds=_IDLE_IN_TRANSACTION_SECONDS)
                yield connection
                return
            driver: Any = connection.connection.dbapi_connection
            deadline = time.monotonic() + seconds
            driver.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            try:
                yield connection
            finally:
                driver.set_progress_handler(None, 0)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out other processes that queue in their own memory: they would take our jobs."""
        taken = CommandError(
            f"Another `radixq serve` is using {self}. Give this one its own --data-dir or "
            "--database, or give both a --broker."
        )
        if self.is_sqlite:
            with ExitStack() as stack:
                try:
                    stack.enter_context(self._file_lock("serve", fcntl.LOCK_EX | fcntl.LOCK_NB))
                except BlockingIOError:
                    raise taken from None
                yield
            return
        with self.engine.connect() as connection:
            connection.detach()  # it is held for good, so it must not count against the pool
            # Behind a pooler, a session's lock would outlive us. This transaction takes no lasting
            # snapshot, so it does not hold back vacuum.
            _begin(connection, idle_seconds=0)
            lock = f"SELECT pg_try_advisory_xact_lock({_ADVISORY_LOCK})"
            if not connection.exec_driver_sql(lock).scalar():
                raise taken
            try:
                yield
            finally:
                connection.invalidate()  # a rollback would fail if the server has restarted

    def watch_for_restores(self) -> None:
        """For a process that has found the schema whole. An SQLite file is not restored in use."""
        if not self.is_sqlite:
            from radixq_shared.store.sql.postgresql.restores import RestoreWatch

            RestoreWatch(self.engine)

    def copy_log(self) -> int:
        """Copy what readers allow of SQLite's log into the database. Returns how many pages."""
        with self.engine.connect() as connection:
            return int(connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()[2])

    def truncate_log(self, seconds: float) -> bool:
        """Empty SQLite's log, and say whether its readers left in time. Writers wait meanwhile."""
        with self._file_lock("writer", fcntl.LOCK_EX), self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {round(1000 * seconds)}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * _SQLITE_BUSY_SECONDS}")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _file_lock(self, name: str, mode: int) -> Iterator[None]:
        file = os.open(f"{self.url.database}-{name}.lock", os.O_CREAT | os.O_RDONLY, _OWNER_ONLY)
        try:
            fcntl.flock(file, mode)
            yield
        finally:
            os.close(file)


def is_missing_file(url: str) -> bool:
    """Whether connecting would create an SQLite file."""
    parsed = _parse(url)
    with suppress(OSError):  # which connecting will explain
        return parsed.get_backend_name() == "sqlite" and not Path(str(parsed.database)).exists()
    return False


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has the `on_conflict_...` methods."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _parse(text: str) -> URL:
    try:
        url = urls.parse(text.strip())
    except (ArgumentError, ValueError):
        raise CommandError("--database must be a postgresql:// or sqlite:/// URL.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise CommandError("--database must name a PostgreSQL database or an SQLite file.")


def _make_private(path: Path) -> None:
    """SQLite gives the files that it adds later the mode of the database's own."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    real = path.resolve()  # SQLite follows links
    # An existing file must not be opened: closing it would drop this process's SQLite locks.
    with suppress(FileExistsError):
        real.touch(_OWNER_ONLY, exist_ok=False)
    locks = (f"{path}-writer.lock", f"{path}-serve.lock")
    for file in map(Path, (str(real), f"{real}-wal", f"{real}-shm", *locks)):
        with suppress(FileNotFoundError, PermissionError):  # only a file's owner can change it
            if (mode := file.stat().st_mode) & 0o077:
                file.chmod(mode & 0o700)


def _sqlite(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise CommandError(
            f"This Python has SQLite {sqlite3.sqlite_version} and radixq needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later, so use a Python from uv or "
            "conda-forge, or PostgreSQL with --database."
        )
    _make_private(Path(str(url.database)))
    engine = create_engine(
        url, connect_args={"timeout": _SQLITE_BUSY_SECONDS}, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # `Database.writing` begins the transactions
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=1",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: URL) -> Engine:
    try:
        from radixq_shared.store.sql.postgresql.engine import create
    except ImportError:
        raise CommandError(
            "PostgreSQL needs the `postgres` extra. In radixq's folder: pip install '.[postgres]'"
        ) from None
    return create(url)


def _begin(connection: Connection, *settings: str, idle_seconds: int) -> None:
    """A transaction on PostgreSQL. A pooler would pass a session's settings on to other clients,
    so each transaction has its own, which share the round trip of its BEGIN."""
    idle = f"idle_in_transaction_session_timeout = '{idle_seconds}s'"
    connection.exec_driver_sql("; SET LOCAL ".join(["BEGIN", idle, *settings]))

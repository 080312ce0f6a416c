"""Connections to SQLite or PostgreSQL, set up so that the two behave alike."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from radixq_shared.errors import CommandError, first_line

_ADVISORY_LOCK = 0x72616469


class Database:
    def __init__(self, url: str) -> None:
        """Connect, or raise a `CommandError` that says why not."""
        self.url = _parse(url)
        try:
            self.engine = _sqlite(self.url) if self.is_sqlite else _postgresql(self.url)
            self.engine.connect().close()
        except (DBAPIError, OSError) as error:
            reason = first_line(getattr(error, "orig", error))
            raise CommandError(f"Cannot open the database {self}: {reason}") from error

    def __str__(self) -> str:
        return self.url.set(drivername=self.url.get_backend_name(), query={}).render_as_string()

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A transaction that began as a reader fails at once if it cannot become a writer.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep out other processes that queue in their own memory: they would take our jobs."""
        taken = CommandError(
            f"Another `radixq serve` is using {self}. Give this one its own --data-dir or "
            "--database, or give both a --broker."
        )
        if self.is_sqlite:
            try:
                held = filelock.FileLock(f"{self.url.database}.lock").acquire(blocking=False)
            except filelock.Timeout:
                raise taken from None
            with held:
                yield
            return
        with self.engine.connect() as connection:
            connection.detach()  # the lock lasts as long as the connection, so really close it
            if not connection.scalar(select(func.pg_try_advisory_lock(_ADVISORY_LOCK))):
                raise taken
            connection.commit()
            yield

    def close(self) -> None:
        self.engine.dispose()


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has the `on_conflict_...` methods."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise CommandError("--database must be a postgresql:// or sqlite:/// URL.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise CommandError("--database must name a PostgreSQL database or an SQLite file.")


def _sqlite(url: URL) -> Engine:
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = create_engine(url, connect_args={"timeout": 10}, hide_parameters=True)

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
        return create_engine(url, connect_args={"connect_timeout": 5}, hide_parameters=True)
    except ImportError:
        raise CommandError(
            "PostgreSQL needs the `postgres` extra. In radixq's folder: pip install '.[postgres]'"
        ) from None

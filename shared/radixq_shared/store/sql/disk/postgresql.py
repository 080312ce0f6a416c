"""PostgreSQL's data volume. A client cannot see how much of it is free, except by filling it."""

import logging

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.disk.errors import is_disk_full

log = logging.getLogger(__name__)

RESERVE_PAGES = 1024  # of 8 kB. Each row of `padding` takes one.
ENOUGH_PAGES = 512  # beyond the reserve, to take content again
_PAD = "INSERT INTO padding SELECT repeat('0', 420) FROM generate_series(1, {})"
_MAY_PAD = """
    SELECT bool_and(has_table_privilege('padding', privilege))
    FROM unnest(ARRAY['SELECT', 'INSERT', 'TRUNCATE']) AS privilege
"""
# A standby, which a pooler may lead to, can neither read an unlogged table nor fill it.
_HAS_RESERVE = "SELECT pg_is_in_recovery() OR pg_relation_size('padding') > 0"
# It returns to the disk the pages at each table's end that were deleted, or never committed.
_VACUUM = (
    "VACUUM (SKIP_LOCKED) file_chunks, job_contents, images, turns, checkpoints, conversation_items"
)


class PostgresqlDisk:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._may_pad: bool | None = None

    def needs_reserve(self) -> bool:
        return False

    def give_up_reserve(self) -> None:
        with self._database.writing() as connection:
            if self._can_keep_reserve(connection) and _has_reserve(connection):
                _lock(connection)
                connection.exec_driver_sql("TRUNCATE padding")

    def restore_reserve(self) -> bool:
        with self._database.reading() as connection:
            if not self._can_keep_reserve(connection) or _has_reserve(connection):
                return True
        if self._pad():
            return True
        with self._database.reading() as connection:
            connection.exec_driver_sql(_VACUUM)
        return self._pad()

    def _can_keep_reserve(self, connection: Connection) -> bool:
        """A user that does not own the tables may lack the right. It serves all the same."""
        if not self._may_pad:
            is_first_look = self._may_pad is None
            self._may_pad = bool(connection.exec_driver_sql(_MAY_PAD).scalar())
            if is_first_look and not self._may_pad:
                log.warning(
                    "There is no reserve for a full disk until the database's user is granted "
                    "SELECT, INSERT and TRUNCATE on the table padding."
                )
        return self._may_pad

    def _pad(self) -> bool:
        """After a TRUNCATE the rows go to a new file, which a rollback removes."""
        try:
            with self._database.writing() as connection:
                _lock(connection)
                if not _has_reserve(connection):
                    for pages in (RESERVE_PAGES + ENOUGH_PAGES, RESERVE_PAGES):
                        connection.exec_driver_sql("TRUNCATE padding")
                        connection.exec_driver_sql(_PAD.format(pages))
        except DBAPIError as error:
            if is_disk_full(error):
                return False
            raise
        return True


def _has_reserve(connection: Connection) -> bool:
    return bool(connection.exec_driver_sql(_HAS_RESERVE).scalar())


def _lock(connection: Connection) -> None:
    connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")  # pg_dump may hold it for hours
    connection.exec_driver_sql("LOCK TABLE padding")

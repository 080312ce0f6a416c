"""SQLite's disk. Room is what is free on it, and the free pages inside the database."""

import time

from sqlalchemy import Connection, delete, text

from radixq_shared.store.schema import padding
from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.disk.reserve_file import RESERVE_BYTES, ReserveFile

ENOUGH_BYTES = 4 << 20  # to take content again
_READERS_SECONDS = 0.2
_PAGES_AT_ONCE = 256
OVERWRITE_SECONDS = 0.5  # at each check
_PAD = text(
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :rows) "
    "INSERT INTO padding SELECT zeroblob(:size) FROM n"
)


class SqliteDisk:
    def __init__(self, database: Database, reserve: ReserveFile) -> None:
        self._database = database
        self._reserve = reserve

    def needs_reserve(self) -> bool:
        return self._reserve.is_needed

    def give_up_reserve(self) -> None:
        self._reserve.give_up()
        self._database.truncate_log(_READERS_SECONDS)  # a failed write leaves it long

    def restore_reserve(self) -> bool:
        if self._reserve.is_given_up:
            if not self._has_enough():
                return False
            with self._database.writing() as connection:  # a row marks overwriting as due
                connection.execute(_PAD, {"rows": 1, "size": 0})
        self._reserve.restore()
        self._overwrite_free_pages()
        return True

    def _has_enough(self) -> bool:
        with self._database.reading() as connection:
            pages = _pragma(connection, "freelist_count") + _padded_pages(connection)
            inside = pages * _pragma(connection, "page_size")
        outside = max(self._reserve.free_bytes - self._reserve.headroom - RESERVE_BYTES, 0)
        return not self._reserve.is_needed and inside + outside >= ENOUGH_BYTES

    def _overwrite_free_pages(self) -> None:
        """They hold what was deleted while the disk was full. Each is given a row of zeros."""
        with self._database.reading() as connection:
            is_due = _padded_pages(connection) > 0
        deadline = time.monotonic() + OVERWRITE_SECONDS
        while is_due and time.monotonic() < deadline:
            with self._database.writing() as connection:
                is_due = _overwrite_some(connection)


def _overwrite_some(connection: Connection) -> bool:
    """Says whether there is more to do."""
    if not _padded_pages(connection):  # another process has finished
        return False
    if pages := min(_pragma(connection, "freelist_count"), _PAGES_AT_ONCE):
        # The last rows may need a page or two beyond the free ones.
        connection.exec_driver_sql(
            f"PRAGMA max_page_count = {_pragma(connection, 'page_count') + 4}"
        )
        connection.execute(_PAD, {"rows": pages, "size": _pragma(connection, "page_size") * 3 // 4})
    if _pragma(connection, "freelist_count"):
        return True
    connection.exec_driver_sql("PRAGMA secure_delete = FAST")  # these pages hold only zeros
    connection.execute(delete(padding))
    return False


def _padded_pages(connection: Connection) -> int:
    return int(connection.exec_driver_sql("SELECT max(rowid) FROM padding").scalar() or 0)


def _pragma(connection: Connection, name: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())

"""SQLite's reserve, a file beside the database, and how a write keeps clear of the disk's end."""

import os
import shutil
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 8 << 20
LOG_BYTES = 4 << 20  # the room that the database leaves to its log
MAX_HEADROOM_BYTES = 256 << 20
TIGHT_BYTES = 64 << 20  # with less room to grow than this, the log is kept as short as can be


class ReserveFile:
    """All the database's processes share it. It is empty while it is given up."""

    def __init__(self, database: Path) -> None:
        self._database = database.resolve()
        self._path = Path(f"{self._database}-reserve")

    @property
    def free_bytes(self) -> int:
        usage = shutil.disk_usage(self._database.parent)
        return usage.free if usage.total else sys.maxsize  # some file systems report no size

    @property
    def headroom(self) -> int:
        """What new content must leave free. The file never shrinks, so a large result could
        otherwise never pass through the log again, however much were deleted."""
        ours = self._database.stat().st_size + self.free_bytes  # and not other programs' files
        return min(max(ours // 16, LOG_BYTES), MAX_HEADROOM_BYTES)

    @property
    def is_needed(self) -> bool:
        """Whether another program has taken the log's room."""
        return self.free_bytes < LOG_BYTES // 2

    @property
    def is_given_up(self) -> bool:
        return self._size() == 0

    def give_up(self) -> None:
        os.close(self._open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))

    def restore(self) -> None:
        """As much of it as leaves the log its room, and a byte at least."""
        size = self._size() or 0
        missing = min(RESERVE_BYTES - size, self.free_bytes - LOG_BYTES)
        if missing > 0 or not size:
            with open(self._path, "ab", opener=self._open) as file:
                file.write(os.urandom(max(missing, 1)))  # which no file system can compress

    def prepare(self, connection: sqlite3.Connection) -> None:
        """Set a connection up for its next transaction.

        A new page is written twice: to the log, and later to the database. If there were no room
        for the second, the log could never be emptied, and not even a deletion would work. So the
        database may grow by only half of what is free.
        """
        size = self._size()
        is_given_up, kept_free = size == 0, self.headroom if size else LOG_BYTES
        # To overwrite what is deleted, the log would need as much room again. That has to wait.
        connection.execute(f"PRAGMA secure_delete = {'FAST' if is_given_up else 'ON'}")
        # The temporary folder may be what is full.
        connection.execute(f"PRAGMA temp_store = {'MEMORY' if is_given_up else 'DEFAULT'}")
        with suppress(sqlite3.OperationalError):  # which the transaction will meet too, and report
            if self.free_bytes - kept_free < TIGHT_BYTES:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            most = self._database.stat().st_size + max(self.free_bytes - kept_free, 0) // 2
            [(page_size,)] = connection.execute("PRAGMA page_size")
            connection.execute(f"PRAGMA max_page_count = {min(most // page_size, 2**30)}")

    def _size(self) -> int | None:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return None

    @staticmethod
    def _open(path: str | Path, flags: int) -> int:
        return os.open(path, flags, 0o600)

"""Emptying SQLite's write-ahead log, which would otherwise keep copies of deleted content.

SQLite zeroes what is deleted, but only in the new version of a page. The old versions stay in the
log and in the database's file until a checkpoint truncates the log.
"""

import logging
import sqlite3
import threading
import time

from sqlalchemy.exc import SQLAlchemyError

from radixq_shared.errors import first_line
from radixq_shared.store.sql.database import Database

log = logging.getLogger(__name__)

EVERY_SECONDS = 3.0
# Truncating waits for readers, and all writes wait meanwhile. So the wait is short at first, and
# grows only while overlapping readers keep defeating it.
FIRST_WAIT_SECONDS = 0.05
LONGEST_WAIT_SECONDS = 3.2
WARN_AFTER_SECONDS = 30.0


class Scrubber:
    """A thread that truncates the log every few seconds."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._wait = FIRST_WAIT_SECONDS
        self._stuck_at: int | None = None  # how far the last attempt got, if readers defeated it
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="store-scrub", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Truncate the log a last time, then stop."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        quiet_since, is_last = time.monotonic(), False
        while not is_last:
            is_last = self._closing.wait(EVERY_SECONDS)
            try:
                obstacle = None if self._scrub() else "a long read is holding it"
            except (SQLAlchemyError, sqlite3.Error, OSError) as error:
                obstacle = first_line(error)
            if obstacle is None:
                quiet_since = time.monotonic()
            elif time.monotonic() - quiet_since >= WARN_AFTER_SECONDS:
                log.warning("Deleted content may still be in the database's log: %s", obstacle)
                quiet_since = time.monotonic()

    def _scrub(self) -> bool:
        # This copies most of the log without holding up any writer.
        copied = self._database.copy_log()
        # No progress means that one long read is still open, and waiting for it would be in vain.
        is_stuck = copied == self._stuck_at
        if self._database.truncate_log(0 if is_stuck else self._wait):
            self._wait, self._stuck_at = FIRST_WAIT_SECONDS, None
            return True
        if not is_stuck:
            self._wait = min(4 * self._wait, LONGEST_WAIT_SECONDS)
        self._stuck_at = self._database.copy_log()
        return False

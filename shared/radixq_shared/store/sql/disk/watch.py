"""Whether the database's disk is full, as far as this process knows."""

import logging
import threading
import time
from typing import Protocol

from sqlalchemy.exc import SQLAlchemyError

from radixq_shared.errors import first_line
from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.disk.errors import is_disk_full
from radixq_shared.store.sql.disk.postgresql import PostgresqlDisk
from radixq_shared.store.sql.disk.sqlite import SqliteDisk

log = logging.getLogger(__name__)

CHECK_SECONDS = 1.0
STAY_FULL_SECONDS = 5.0  # longer than a write takes to be tried again


class Disk(Protocol):
    def needs_reserve(self) -> bool:
        """Whether it can be seen to be full, before any write fails."""

    def give_up_reserve(self) -> None: ...

    def restore_reserve(self) -> bool:
        """Unless it is in place. Says whether there is room for it, and for new content."""


class DiskWatch:
    def __init__(self, database: Database) -> None:
        self.is_full = False
        self._disk: Disk = (
            SqliteDisk(database, database.reserve) if database.reserve else PostgresqlDisk(database)
        )
        self._checking = threading.Lock()
        self._giving_up = threading.Lock()
        self._given_up_at = 0.0
        self._full_until = 0.0

    def make_room(self) -> None:
        """The disk counts as full before its reserve is free, so new content never gets that."""
        with self._giving_up:
            self._set(is_full=True)
            try:
                self._disk.give_up_reserve()
            except (SQLAlchemyError, OSError) as error:
                log.warning("Could not free the disk's reserve: %s", first_line(error))
            self._given_up_at = time.monotonic()

    def stay_full(self) -> None:
        """Accepted work did not fit even in the reserve's room, so new content must not take it."""
        self._full_until = time.monotonic() + STAY_FULL_SECONDS

    def check(self) -> None:
        """Learn what other processes have found, and whether there is room again."""
        with self._checking:
            try:
                if self._disk.needs_reserve():
                    self.make_room()
                began = time.monotonic()
                has_room = self._disk.restore_reserve()
                with self._giving_up:
                    if began >= self._given_up_at:  # or the reserve that it saw is gone
                        self._set(is_full=not has_room or time.monotonic() < self._full_until)
            except (SQLAlchemyError, OSError) as error:
                if not is_disk_full(error):
                    raise
                self.make_room()

    def _set(self, is_full: bool) -> None:
        if is_full and not self.is_full:
            log.error("The database's disk is full. New content is refused until there is room.")
        elif self.is_full and not is_full:
            log.info("The database's disk has room again")
        self.is_full = is_full

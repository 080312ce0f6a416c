"""Telling a full disk from a database's other failures."""

import errno
import sqlite3

_DISK_FULL = "53100"  # PostgreSQL's SQLSTATE
# The second is for the index of the log, which has to be created even to read.
_SQLITE_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = getattr(error, "orig", None)  # the driver's
    return (
        getattr(cause, "sqlstate", None) == _DISK_FULL
        or getattr(cause, "sqlite_errorcode", None) in _SQLITE_CODES
    )

"""Opening the database for a short command, which reads or makes one change."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from radixq_shared.errors import CommandError, RequestError
from radixq_shared.settings import Backends

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from radixq_shared.store import Database
    from radixq_shared.store.audit import Actor


@contextmanager
def opened(backends: Backends, create: bool = False) -> Iterator["Database"]:
    """With `create`, a database that has no schema yet gets one. An old schema is an error."""
    from sqlalchemy.exc import DBAPIError

    import radixq_migrations
    from radixq_shared.store import Database
    from radixq_shared.store.sql.database import is_missing_file
    from radixq_shared.store.sql.disk.errors import is_disk_full

    if not create and is_missing_file(backends.database_url):
        raise _wrong_place(f"There is no database at {backends.database_url}")
    with closing(Database(backends.database_url)) as database:
        if radixq_migrations.is_blank(database):
            if not create:
                raise _wrong_place(f"The database {database} has no radixq data")
            radixq_migrations.upgrade(database)
        radixq_migrations.require_current(database)
        try:
            yield database
        except DBAPIError as error:
            if is_disk_full(error):
                raise CommandError(f"The disk of the database {database} is full.") from error
            raise


@contextmanager
def changing(backends: Backends, create: bool = False) -> Iterator[tuple["Connection", "Actor"]]:
    """A transaction for the operations that commands share with the admin routes."""
    try:
        with opened(backends, create) as database, database.writing() as connection:
            yield connection, command_actor()
    except RequestError as refusal:
        raise CommandError(str(refusal)) from None


def command_actor() -> "Actor":
    from radixq_shared.store.audit import Actor

    return Actor(f"{_user()}@{socket.gethostname()}", "cli")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return str(os.getuid())


def _wrong_place(problem: str) -> CommandError:
    return CommandError(f"{problem}. Give the --data-dir or --database that the server has.")

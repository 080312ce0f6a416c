"""Opening the database for a short command, which reads or makes one change."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from radixq_shared.settings import Backends

if TYPE_CHECKING:
    from radixq_shared.store import Database


@contextmanager
def opened(backends: Backends, create: bool = False) -> Iterator["Database"]:
    """With `create`, a database that has no schema yet gets one. An old schema is an error."""
    import radixq_migrations
    from radixq_shared.store import Database

    with closing(Database(backends.database_url)) as database:
        if create and radixq_migrations.is_blank(database):
            radixq_migrations.upgrade(database)
        radixq_migrations.require_current(database)
        yield database

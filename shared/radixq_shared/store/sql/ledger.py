"""Finding out whether a commit happened, when the database's answer to it was lost.

Every transaction begins by raising its writer's counter, which locks the counter's row until the
transaction is over. The writer's next transaction therefore waits for the one in doubt, and then
sees from the counter whether it was committed.

A primary that has restarted shows even a commit that its synchronous standby lacks, and a failover
would undo that one. So a commit is known to have happened only once a later one is acknowledged.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, delete, text
from sqlalchemy.exc import SQLAlchemyError

from radixq_shared.ids import new_id
from radixq_shared.store.schema.ledger_tables import commit_ledger
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.disk.errors import is_disk_full

# A writer's row must outlast any outage that its process could sit through.
FORGET_AFTER_SECONDS = 30 * 86_400

# Plain text, because SQLAlchemy would compile an upsert anew for every transaction.
_COUNT = text(
    "INSERT INTO commit_ledger VALUES (:writer, :step, CURRENT_TIMESTAMP) ON CONFLICT (writer) "
    "DO UPDATE SET commits = commit_ledger.commits + :step, last_seen = excluded.last_seen "
    "RETURNING commits"
)
_FORGET = delete(commit_ledger).where(commit_ledger.c.last_seen < now(-FORGET_AFTER_SECONDS))


@dataclass
class Commit:
    number: int
    happened: bool | None = None  # None while it is in doubt


class Ledger:
    """The transactions of one thread."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = new_id("writer-")
        self._in_doubt: Commit | None = None

    def run(self, work: Callable[[Connection], None]) -> Commit:
        """Do the work in a transaction. An exception means that nothing was committed.

        If the answer is lost and the database then stays away, the commit comes back in doubt.
        The next call settles it before doing any work.
        """
        self._settle()
        commit = None
        try:
            with self._database.writing() as connection:
                number = self._count(connection)
                work(connection)
                commit = Commit(number)
            commit.happened = True
        except SQLAlchemyError as error:
            # On a full disk SQLite has rolled back, and there would be no room to find that out.
            if commit is None or (self._database.is_sqlite and is_disk_full(error)):
                raise
            self._in_doubt = commit
            with suppress(SQLAlchemyError):
                self._settle()
            if commit.happened is False:
                raise
        return commit

    def _settle(self) -> None:
        if commit := self._in_doubt:
            # This answer may be lost as well, so the counter must stay as it is.
            with self._database.writing() as connection:
                happened = self._count(connection, step=0) >= commit.number
            commit.happened, self._in_doubt = happened, None

    def _count(self, connection: Connection, step: int = 1) -> int:
        values = {"writer": self._writer, "step": step}
        number: int = connection.execute(_COUNT, values).scalar_one()
        if number == 1:
            connection.execute(_FORGET)
        return number

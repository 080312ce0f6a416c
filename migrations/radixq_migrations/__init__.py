"""The schema's history. A released migration is never edited."""

from contextlib import nullcontext
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from radixq_migrations.ownership import keeping_owner
from radixq_shared.errors import CommandError, first_line
from radixq_shared.store import Database
from radixq_shared.store.schema import fleet

_ADVISORY_LOCK = 0x6D696772
_DEADLOCK = "40P01"
# Alembic loads its scripts within the transaction, which takes seconds on a busy machine.
_IDLE_SECONDS = 60


def upgrade(database: Database, revision: str = "head", tries: int = 5) -> str:
    """Apply what is missing in one transaction, and return the revision reached."""
    config = _config()
    try:
        with database.writing(_IDLE_SECONDS) as connection:
            if not database.is_sqlite:  # SQLite's writers take turns anyway
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            if _is_outdated(database, connection):
                config.attributes["connection"] = connection
                with nullcontext() if database.is_sqlite else keeping_owner(connection):
                    command.upgrade(config, revision)
            return str(_revision(connection))
    except DBAPIError as error:
        if tries > 1 and getattr(error.orig, "sqlstate", None) == _DEADLOCK:  # with a running fleet
            return upgrade(database, revision, tries - 1)
        reason = first_line(error.orig or error)
        raise CommandError(f"Cannot migrate {database}: {reason}") from error


def is_blank(database: Database) -> bool:
    with database.reading() as connection:
        return _revision(connection) is None


def require_current(database: Database) -> None:
    with database.reading() as connection:
        if not _is_outdated(database, connection):
            return
        state = "an outdated" if _revision(connection) else "no"
    raise CommandError(f"The database {database} has {state} schema. Run `radixq db upgrade`.")


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _is_outdated(database: Database, connection: Connection) -> bool:
    """A later release's schema will do if it has only gained things, as in a rolling upgrade."""
    revision, scripts = _revision(connection), ScriptDirectory.from_config(_config())
    known = {script.revision for script in scripts.walk_revisions()}
    if revision is None or revision in known:
        return revision != scripts.get_current_head()
    if connection.scalar(select(fleet.c.oldest_usable_revision)) not in known:
        raise CommandError(
            f"The database {database} is at revision {revision}, which this radixq cannot use. "
            "Install a newer release."
        )
    return False


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config

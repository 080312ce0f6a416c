"""The schema's history. A released migration is never edited."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from radixq_shared.errors import CommandError, first_line
from radixq_shared.store import Database

_ADVISORY_LOCK = 0x6D696772


def upgrade(database: Database) -> str:
    """Apply what is missing in one transaction, and return the revision reached."""
    config = _config()
    try:
        with database.writing() as connection:
            if not database.is_sqlite:  # SQLite's writers take turns anyway
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            _known_revision(database, connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            return str(_known_revision(database, connection))
    except DBAPIError as error:
        reason = first_line(error.orig or error)
        raise CommandError(f"Cannot migrate {database}: {reason}") from error


def is_blank(database: Database) -> bool:
    with database.reading() as connection:
        return _known_revision(database, connection) is None


def require_current(database: Database) -> None:
    with database.reading() as connection:
        revision = _known_revision(database, connection)
    if revision != ScriptDirectory.from_config(_config()).get_current_head():
        state = "an outdated" if revision else "no"
        raise CommandError(f"The database {database} has {state} schema. Run `radixq db upgrade`.")


def _known_revision(database: Database, connection: Connection) -> str | None:
    revision = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}
    if revision is not None and revision not in known:
        raise CommandError(
            f"The database {database} is at revision {revision}, which this radixq does not know. "
            "Install a newer release."
        )
    return revision


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config

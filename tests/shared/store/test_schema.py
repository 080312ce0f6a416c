import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

import radixq_migrations
from radixq_shared.errors import CommandError
from radixq_shared.store import Database
from radixq_shared.store.reports import read_only
from radixq_shared.store.schema import metadata
from tests.support.stores import ENDLESS_QUERY

# SQLAlchemy cannot inspect such an index on SQLite, so test_query_costs.py checks it.
pytestmark = pytest.mark.filterwarnings("ignore:.*expression-based index")


def test_the_migrations_build_the_tables_that_the_code_expects(database):
    assert radixq_migrations.upgrade(database)  # a second time, which changes nothing
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_they_have_the_primary_keys_that_the_code_expects(database):
    """Alembic's comparison leaves those out."""
    schema = inspect(database.engine)
    for name, table in metadata.tables.items():
        assert (
            schema.get_pk_constraint(name)["constrained_columns"]
            == table.primary_key.columns.keys()
        )


def test_their_indexes_have_the_conditions_that_the_code_expects(database):
    """Alembic's comparison leaves those out."""

    def conditions(connection):
        return {
            (index["name"], option): str(value)
            for indexes in inspect(connection).get_multi_indexes().values()
            for index in indexes
            for option, value in index.get("dialect_options", {}).items()
            if option.endswith("_where")
        }

    with database.writing() as connection:
        migrated = conditions(connection)
        for table in metadata.tables.values():
            for index in table.indexes:
                index.drop(connection)
                index.create(connection)
        assert migrated
        assert migrated == conditions(connection)


def test_a_newer_schema_is_refused_unless_it_has_only_gained_things(database_url):
    with closing(Database(database_url)) as database:
        with pytest.raises(CommandError, match="radixq db upgrade"):
            radixq_migrations.require_current(database)
        radixq_migrations.upgrade(database)
        with database.writing() as connection:
            connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        radixq_migrations.require_current(database)
        assert radixq_migrations.upgrade(database) == "9999"
        with database.writing() as connection:
            connection.execute(text("UPDATE fleet SET oldest_usable_revision = '9999'"))
        for check in (radixq_migrations.require_current, radixq_migrations.upgrade):
            with pytest.raises(CommandError, match="newer release"):
                check(database)


def test_only_one_process_may_queue_in_memory(database):
    with database.exclusive(), pytest.raises(CommandError, match="Another"):
        database.exclusive().__enter__()


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM workers",
        "DROP VIEW request_log",
        "WITH gone AS (SELECT 1) DELETE FROM workers RETURNING id",
        "SELECT 1; DELETE FROM workers",
        "COMMIT; SET default_transaction_read_only = off; DELETE FROM workers; COMMIT",
        "PRAGMA user_version = 5",
    ],
)
def test_a_query_cannot_write(db, statement):
    db.heartbeat("w1")
    with pytest.raises(CommandError):
        read_only.query(db.database, statement)
    query = "SELECT id, ':a %s' AS b FROM workers WHERE id LIKE 'w%'"
    assert read_only.query(db.database, query) == (["id", "b"], [("w1", ":a %s")])
    db.heartbeat("w2")  # the pool's connections can still write


def test_a_query_is_stopped_at_its_timeout(database):
    with pytest.raises(CommandError, match=r"stopped after 0\.05 s"):
        read_only.query(database, ENDLESS_QUERY, timeout=0.05)


@pytest.mark.slow
def test_a_query_may_idle_while_its_rows_are_read(postgresql):
    with closing(Database(postgresql.new_database())) as database:
        setting = "SELECT current_setting('idle_in_transaction_session_timeout')"
        assert read_only.query(database, setting)[1] == [("0",)]
        with database.writing() as connection:
            assert connection.scalar(text(setting)) == "5s"


@pytest.mark.slow
def test_a_migration_outlasts_a_stall_that_would_end_another_write(postgresql, monkeypatch):
    upgrade = radixq_migrations.command.upgrade

    def after_a_stall(config, revision):
        time.sleep(5.5)
        upgrade(config, revision)

    monkeypatch.setattr(radixq_migrations.command, "upgrade", after_a_stall)
    with closing(Database(postgresql.new_database())) as database:
        radixq_migrations.upgrade(database)
        radixq_migrations.require_current(database)

"""PgBouncer in transaction mode. Its clients share one session, so each meets what others left."""

from contextlib import closing

import pytest
from sqlalchemy import text

import radixq_migrations
from benchmarks.servers import PgBouncer
from radixq_shared.errors import CommandError
from radixq_shared.store import Database
from radixq_shared.store.reports import read_only
from tests.support.servers import eventually, required

pytestmark = pytest.mark.slow
SESSION_STATE = """
    SELECT name FROM pg_prepared_statements
    UNION SELECT name FROM pg_settings WHERE source = 'session' AND name != 'application_name'
    UNION SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION SELECT pg_listening_channels()
    UNION SELECT relname FROM pg_class WHERE relpersistence = 't'
"""


def session_state(database):
    with database.reading() as connection:
        return connection.scalars(text(SESSION_STATE)).all()


def repeat_a_statement(database):
    for number in range(8):
        with database.writing() as connection:
            assert connection.scalar(text("SELECT CAST(:n AS int)"), {"n": number}) == number


@pytest.fixture
def url(postgresql):
    with required(), PgBouncer.running(postgresql.port, default_pool_size=1) as pooler:
        yield pooler.url(postgresql.new_database())


def test_nothing_stays_in_the_session(url):
    for _ in range(2):
        with closing(Database(url)) as database:
            radixq_migrations.upgrade(database)
            repeat_a_statement(database)
            assert session_state(database) == []
            assert read_only.query(database, "SELECT 1 AS one") == (["one"], [(1,)])
            with pytest.raises(CommandError, match="multiple commands"):
                read_only.query(database, "COMMIT; DELETE FROM workers RETURNING id")
            assert session_state(database) == []


def test_a_direct_connection_still_prepares(postgresql):
    with closing(Database(postgresql.new_database())) as database:
        repeat_a_statement(database)
        assert any(name.startswith("_pg3") for name in session_state(database))


def test_the_lock_of_serve_lasts_as_long_as_its_holder(postgresql):
    holders = (
        "SELECT backend_xmin FROM pg_stat_activity JOIN pg_locks USING (pid) "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    with (
        required(),
        PgBouncer.running(postgresql.port) as pooler,
        closing(Database(pooler.url(postgresql.new_database()))) as database,
    ):
        with database.exclusive():
            with pytest.raises(CommandError, match="Another"):
                database.exclusive().__enter__()
            assert read_only.query(database, holders)[1] == [(None,)]  # vacuum is not held back
        eventually(lambda: not read_only.query(database, holders)[1])

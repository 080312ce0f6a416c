"""A database user that is not the one who migrates."""

from contextlib import closing
from uuid import uuid4

import pytest
from alembic import command

import radixq_migrations
from radixq_shared.store import Database, Store
from tests.support.stores import Harness

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


def run(database, sql):
    with database.writing() as connection:
        connection.exec_driver_sql(sql)


def add_user(database, url):
    """Its name, and its URL."""
    name = f"user_{uuid4().hex}"
    run(database, f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
    return name, url.replace("//radixq@", f"//{name}@")


async def test_one_that_owns_no_table_serves_and_can_be_granted_a_reserve(db, database_url, caplog):
    name, url = add_user(db.database, database_url)
    rights = "SELECT, INSERT, UPDATE, DELETE"
    run(db.database, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {name}")
    with closing(Database(url)) as database, closing(Store(database)) as store:
        for _ in range(2):
            await store.check_disk()
        assert not store.is_full
        assert caplog.text.count("no reserve") == 1

        run(db.database, f"GRANT TRUNCATE ON padding TO {name}")
        await store.check_disk()
    assert db.sql("SELECT FROM padding LIMIT 1")
    # Or each look for room would write 1 MB to the WAL.
    assert db.sql("SELECT relpersistence FROM pg_class WHERE relname = 'padding'") == [("u",)]


def test_the_owner_gets_the_tables_that_a_superuser_adds(database_url):
    with closing(Database(database_url)) as as_superuser:
        name, url = add_user(as_superuser, database_url)
        with closing(Database(url)) as database, database.writing() as connection:
            config = radixq_migrations._config()
            config.attributes["connection"] = connection
            command.upgrade(config, "0002")
        run(as_superuser, "CREATE TABLE not_ours ()")
        radixq_migrations.upgrade(as_superuser)
        others = Harness(as_superuser).sql(
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace "
            f"AND relowner != '{name}'::regrole"
        )
    assert others == [("not_ours",)]

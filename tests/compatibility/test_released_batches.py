"""The first release kept a batch's metadata after all of its files had gone."""

from contextlib import closing

from sqlalchemy import text

import radixq_migrations
from radixq_shared.store import Database
from tests.support.stores import Harness

THEN = "'2026-01-01 00:00:00.000000'"
INSERT_BATCH = text(f"""
    INSERT INTO batches (id, tenant, endpoint, input_file_id, completion_window, metadata, stage,
        cursor, checked_bytes, lines, refused, failures, models, errors, created_at, expires_at,
        ended_at)
    VALUES (:id, 't', '/e', :id, '24h', :metadata, 'ended', 0, 0, 0, 0, 0, '[]', '[]', {THEN},
        {THEN}, {THEN})
""")
INSERT_FILE = text(f"INSERT INTO files VALUES ('kept', 't', '', 'batch', 0, true, {THEN}, NULL)")
METADATA = '{"address": "1 Main Street"}'


def test_the_upgrade_erases_it(database_url):
    with closing(Database(database_url)) as database:
        radixq_migrations.upgrade(database, "0002")
        with database.writing() as connection:
            connection.execute(INSERT_FILE)
            for id in ("deleted", "kept"):
                connection.execute(INSERT_BATCH, {"id": id, "metadata": METADATA})
        radixq_migrations.upgrade(database)
        rows = Harness(database).sql("SELECT id, metadata FROM batches ORDER BY id")
    assert rows == [("deleted", "{}"), ("kept", METADATA)]

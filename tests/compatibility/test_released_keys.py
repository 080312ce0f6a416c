"""A key that the first release made keeps its data and its limits."""

from contextlib import closing

from sqlalchemy import text

import radixq_migrations
from radixq_shared.store import Database, Store
from radixq_shared.store.tenants import keys
from tests.support.local_gateways import local_gateway
from tests.support.stores import Harness

KEY = "rq-from-the-first-release"
INSERT_KEY = text(
    "INSERT INTO api_keys (name, sha256, admin, requests_per_minute, created_at) "
    "VALUES ('ann', :sha256, false, 2, '2026-01-01 00:00:00.000000')"
)


async def test_it_keeps_them_through_the_upgrade_and_a_rotation(database_url):
    with closing(Database(database_url)) as database:
        radixq_migrations.upgrade(database, "0002")
        with database.writing() as connection:
            connection.execute(INSERT_KEY, {"sha256": keys.digest(KEY)})
        radixq_migrations.upgrade(database)
        db = Harness(database)
        db.heartbeat("w")
        path = f"/v1/jobs/{db.accept(tenant='key:ann', key_name='ann').job_id}"
        with closing(Store(database)) as store:
            async with local_gateway(store, database_url) as server:
                assert await server.status(path, KEY) == 200
                assert [(await server.submit(KEY)).status_code for _ in range(2)] == [202, 429]
                rotated = await server.secret_from("keys", "rotate", "ann")
                assert [await server.status(path, key) for key in (KEY, rotated)] == [401, 200]

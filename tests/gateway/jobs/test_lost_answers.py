"""Routes that write, when the database's answer to a commit is lost or an outage follows it."""

import asyncio
import random
from contextlib import closing

import pytest

import radixq_migrations
from radixq_shared.store import Database, Store, StoreUnavailable
from radixq_shared.store.batch import batches
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.tenants import webhooks
from tests.support.batches import line
from tests.support.commit_faults import CommitCutter, CommitFaults
from tests.support.credentials import as_admin
from tests.support.in_process import InProcess
from tests.support.servers import eventually
from tests.support.stores import Harness

DATA = random.Random(0).randbytes(2_500_000)


async def upload_and_run_a_batch(server):
    file_id = await server.upload(DATA)
    assert (await server.http.get(f"/v1/files/{file_id}/content")).content == DATA
    batch_id = await server.create_batch(line(str(i), "m") for i in range(5))
    await server.advance(batch_id, Stage.RUNNING)
    assert len(server.complete(10)) == 5
    batch = await server.advance(batch_id)
    output = await server.results(batch["output_file_id"])
    assert [each["custom_id"] for each in output] == list("01234")
    assert server.db.sql("SELECT id FROM batches") == [(batch_id,)]


async def test_with_every_answer_lost(db, database_url):
    with closing(Database(database_url)) as faulty, closing(Store(faulty)) as store:
        faults = CommitFaults(faulty)
        faults.lose_answers()
        async with InProcess.open(db, store) as server:
            await upload_and_run_a_batch(server)
    assert faults.lost > 10


@pytest.mark.slow
@pytest.mark.parametrize(("table", "cuts"), [("file_chunks", 5), ("batches", 1)])
async def test_behind_a_proxy_that_cuts_postgresqls_answer(postgresql, table, cuts):
    url = postgresql.new_database()
    with closing(Database(url)) as direct:
        radixq_migrations.upgrade(direct)
        with (
            CommitCutter.running(url, f"INSERT INTO {table} ".encode()) as proxy,
            closing(Database(proxy.url)) as proxied,
            closing(Store(proxied)) as store,
        ):
            async with InProcess.open(Harness(direct), store) as server:
                await upload_and_run_a_batch(server)
        assert proxy.cuts == cuts


async def test_a_batch_whose_commit_is_in_doubt_is_answered_after_the_outage(db, database_url):
    with closing(Database(database_url)) as faulty, closing(Store(faulty)) as store:
        faults = CommitFaults(faulty)
        async with InProcess.open(db, store) as server:
            wanted = {"input_file_id": await server.upload(b"{}"), "endpoint": "/v1/completions"}
            create = batches.create

            def create_unanswered(*arguments):
                faults.lose_answers(then_outage=True)
                return create(*arguments)

            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(batches, "create", create_unanswered)
                creating = asyncio.create_task(server.call("POST", "/batches", json=wanted))
                await asyncio.to_thread(eventually, lambda: faults.is_down)
                assert not (await asyncio.wait([creating], timeout=0.3))[0]
            faults.mend()
            batch = await creating
    assert db.sql("SELECT id, ending FROM batches") == [(batch["id"], None)]


def fail_reads_after(operation, store, monkeypatch):
    write = store.write

    async def unavailable(*_):
        raise StoreUnavailable("The database is unavailable")

    async def write_and_go_down(written, *arguments):
        value = await write(written, *arguments)
        if written is operation:
            monkeypatch.setattr(store, "read", unavailable)
        return value

    monkeypatch.setattr(store, "write", write_and_go_down)


async def test_a_batch_that_was_committed_is_not_refused(db, store, monkeypatch):
    async with InProcess.open(db, store) as server:
        wanted = {"input_file_id": await server.upload(b"{}"), "endpoint": "/v1/completions"}
        fail_reads_after(batches.create, store, monkeypatch)
        batch = await server.call("POST", "/batches", json=wanted)
    assert batch["request_counts"] == {"total": 0, "completed": 0, "failed": 0}
    assert db.sql("SELECT id FROM batches") == [(batch["id"],)]


async def test_a_secret_that_was_rotated_is_returned(db, store, monkeypatch):
    subscription = webhooks.Subscription("name", "http://127.0.0.1/", ["job.completed"])
    endpoint = db(webhooks.create, "default", subscription, 1)
    async with InProcess.open(db, store) as server:
        fail_reads_after(webhooks.rotate_secret, store, monkeypatch)
        path = f"/webhook_endpoints/{endpoint.id}/rotate_secret"
        rotated = await server.call("POST", path, json={}, headers=as_admin(db.database))
    assert db.sql("SELECT secret FROM webhook_endpoints") == [(rotated["signing_secret"],)]
    assert rotated["signing_secret"] not in endpoint.secrets

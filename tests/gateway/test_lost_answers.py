"""Uploads and batches, when the database's answers to commits are lost."""

import random
from contextlib import closing

import pytest

import radixq_migrations
from radixq_shared.store import Database, Store, batches
from radixq_shared.store.batches import Stage
from tests.support.batches import line
from tests.support.commit_faults import CommitCutter, CommitFaults
from tests.support.in_process import InProcess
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


async def test_a_batch_does_not_run_if_its_client_was_told_of_an_outage(db, database_url):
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
                assert (await server.http.post("/v1/batches", json=wanted)).status_code == 503
            faults.mend()
    assert db.sql("SELECT ending FROM batches") == [("cancelled",)]

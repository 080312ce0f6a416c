"""Creating a batch with an Idempotency-Key."""

import asyncio

import pytest

from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks import retention
from radixq_shared.store.batch import batches
from tests.support.batches import CHAT, jsonl, line
from tests.support.in_process import InProcess


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store) as server:
        yield server


@pytest.fixture
async def wanted(server):
    file_id = await server.upload(jsonl([line("a", "unknown")]))
    return {"input_file_id": file_id, "endpoint": CHAT, "metadata": {"a": "1", "b": "2"}}


async def create(server, body, key="k"):
    headers = {"idempotency-key": key} if key else {}
    return await server.http.post("/v1/batches", json=body, headers=headers)


async def test_copies_that_arrive_together_make_one_batch(server, wanted):
    copies = await asyncio.gather(*(create(server, wanted) for _ in range(20)))
    ids = {(each.raise_for_status().json()["id"],) for each in copies}
    assert server.db.sql("SELECT id FROM batches") == list(ids)
    assert server.db.sql("SELECT subject FROM tasks") == list(ids)


async def test_a_repeat_may_be_reordered_and_needs_no_input_file(server, wanted):
    first = (await create(server, wanted)).json()
    await server.advance(first["id"])
    await server.call("DELETE", f"/files/{wanted['input_file_id']}")
    reordered = dict(reversed(wanted.items())) | {"metadata": {"b": "2", "a": "1"}}
    repeat = (await create(server, reordered)).raise_for_status().json()
    assert (repeat["id"], repeat["status"]) == (first["id"], "failed")  # as its one line did


@pytest.mark.parametrize("change", [{"metadata": {"a": "2"}}, {"input_file_id": "file-missing"}])
async def test_another_request_under_the_same_key_is_refused(server, wanted, change):
    first = (await create(server, wanted)).json()
    refused = await create(server, wanted | change)
    assert refused.status_code == 422
    assert refused.json()["error"]["code"] == "idempotency_key_reused"
    assert first["id"] not in refused.text


async def test_other_keys_and_other_tenants_get_batches_of_their_own(server, wanted):
    ids = [(await create(server, wanted, key)).json()["id"] for key in ("k", "other", None, None)]
    assert len(set(ids)) == 4
    first = server.db(batches.read, ids[0])
    fields = {name: getattr(first, name) for name in batches.NewBatch.__dataclass_fields__}
    theirs = batches.NewBatch(**fields | {"id": "batch_theirs", "tenant": "another"})
    assert server.db(batches.create, theirs, 60).id == "batch_theirs"


async def test_a_repeat_after_retention_starts_nothing(server, wanted):
    await server.advance((await create(server, wanted)).json()["id"])
    await retention.remove_some(server.store, days=-1, events=DIALECTS.end_events)
    assert (await create(server, wanted)).status_code == 409
    assert server.db.sql("SELECT request_digest FROM batches") == [(None,)]

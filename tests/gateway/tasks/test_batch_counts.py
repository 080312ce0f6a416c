"""A batch's counts match its files, however its lines end."""

from collections import Counter

import pytest

from radixq_gateway.dialects.openai.batches import write
from radixq_shared.jobs import CANCELLED, EXPIRED, Outcome, Status, Usage
from radixq_shared.store import schema
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.sql.clock import now
from tests.support.batches import line
from tests.support.in_process import InProcess


@pytest.fixture
async def server(db, store, monkeypatch):
    monkeypatch.setattr(write, "MAX_LINES", 7)
    async with InProcess.open(db, store) as server:
        yield server


async def running_batch(server, size):
    batch_id = await server.create_batch(line(str(i), "m") for i in range(size))
    await server.advance(batch_id, Stage.RUNNING)
    return batch_id


async def error_codes(server, batch):
    lines = await server.results(batch["error_file_id"])
    return Counter((each["error"] or each["response"]["body"]["error"])["code"] for each in lines)


def pass_deadline(db):
    db(lambda connection: connection.execute(schema.batches.update().values(expires_at=now(-1))))


@pytest.mark.parametrize("stage", [Stage.RUNNING, Stage.WRITING])
@pytest.mark.parametrize("deleted", [1, 10])
async def test_a_line_whose_answer_was_deleted_has_not_completed(server, stage, deleted):
    batch_id = await running_batch(server, 10)
    job_ids = server.complete(10)
    await server.advance(batch_id, stage)
    for job_id in job_ids[-deleted:]:
        await server.call("DELETE", f"/jobs/{job_id}")
    batch = await server.advance(batch_id)
    assert batch["request_counts"] == {"total": 10, "completed": 10 - deleted, "failed": deleted}
    output = await server.results(batch["output_file_id"])
    assert [each["response"]["status_code"] for each in output] == [200] * (10 - deleted)
    assert bool(batch["output_file_id"]) == bool(output)
    assert await error_codes(server, batch) == {"result_purged": deleted}
    assert batch["usage"]["output_tokens"] == 20


async def test_a_file_that_could_not_be_written_to_its_end_is_not_published(server, monkeypatch):
    batch_id = await running_batch(server, 20)
    server.complete(20)
    await server.advance(batch_id, Stage.WRITING)
    await server.task.step(batch_id)
    monkeypatch.setattr(write, "body_of", None)
    batch = await server.advance(batch_id)
    assert (batch["status"], batch["output_file_id"]) == ("failed", None)
    assert server.db.sql("SELECT purpose FROM files") == [("batch",)]
    await server.settle(batch_id)
    assert server.db.sql("SELECT count(answer) FROM conversations") == [(20,)]


async def test_cancelling_waits_for_the_usage_of_the_lines_that_run(server):
    db, batch_id = server.db, await running_batch(server, 60)
    server.complete(5)
    running = server.claim(16)
    await server.call("POST", f"/batches/{batch_id}/cancel")
    await server.settle(batch_id)
    waiting = await server.call("GET", f"/batches/{batch_id}")
    assert waiting["status"] == "cancelling"
    assert waiting["request_counts"] == {"total": 60, "completed": 5, "failed": 0, "cancelled": 39}
    owned = db.heartbeat("w")
    assert [owned[claim.job_id].cancel_requested for claim in running] == [True] * 16

    for claim in running:
        assert db(
            lifecycle.finish, claim, Outcome(Status.CANCELLED, [], Usage(10, 0, 100), CANCELLED)
        )
    batch = await server.advance(batch_id)
    assert batch["request_counts"] == {"total": 60, "completed": 5, "failed": 0, "cancelled": 55}
    assert batch["usage"]["output_tokens"] == 5 * 2 + 16 * 100
    assert await error_codes(server, batch) == {"batch_cancelled": 55}
    assert "before this request ran" not in str(await server.results(batch["error_file_id"]))


async def test_a_line_that_is_handed_back_after_the_cancellation_is_ended(server):
    batch_id = await running_batch(server, 2)
    [claim] = server.claim(1)
    await server.call("POST", f"/batches/{batch_id}/cancel")
    await server.settle(batch_id)
    assert server.db(lifecycle.release, claim, False)
    assert (await server.advance(batch_id))["request_counts"]["cancelled"] == 2


@pytest.mark.parametrize("queued", [0, 3])
async def test_expired_lines_keep_their_usage(server, queued):
    batch_id = await running_batch(server, 3 + queued)
    server.complete(1)
    running = server.claim(2)
    pass_deadline(server.db)
    if queued:  # with none, the workers are the first to see the deadline pass
        await server.settle(batch_id)
    for claim in running:
        assert server.db(
            lifecycle.finish, claim, Outcome(Status.EXPIRED, [], Usage(1, 0, 50), EXPIRED)
        )
    batch = await server.advance(batch_id)
    counts = {"total": 3 + queued, "completed": 1, "failed": 0, "expired": 2 + queued}
    assert (batch["status"], batch["request_counts"]) == ("expired", counts)
    assert batch["usage"]["output_tokens"] == 102
    assert await error_codes(server, batch) == {"batch_expired": 2 + queued}


async def test_one_cancelled_line_is_not_a_failed_one(server):
    batch_id = await server.create_batch([line("a", "m"), line("b", "m"), line("c", "unknown")])
    await server.advance(batch_id, Stage.RUNNING)
    server.complete(1)
    [(job_id,)] = server.db.sql("SELECT id FROM request_log WHERE status = 'queued'")
    await server.call("POST", f"/jobs/{job_id}/cancel")
    batch = await server.advance(batch_id)
    counts = {"total": 3, "completed": 1, "failed": 1, "cancelled": 1}
    assert (batch["status"], batch["request_counts"]) == ("completed", counts)
    assert await error_codes(server, batch) == {"cancelled": 1, "model_not_found": 1}


async def test_lines_that_were_never_loaded_count_as_cancelled(server):
    batch_id = await server.create_batch(line(str(i), "m") for i in range(4))
    await server.advance(batch_id, Stage.LOADING)
    await server.call("POST", f"/batches/{batch_id}/cancel")
    batch = await server.advance(batch_id)
    assert batch["request_counts"] == {"total": 4, "completed": 0, "failed": 0, "cancelled": 4}

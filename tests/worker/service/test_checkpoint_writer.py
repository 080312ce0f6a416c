"""Many streams' checkpoints share a write, and a gateway hears only of what is committed."""

import asyncio
from dataclasses import replace

import pytest
from msgspec import structs

from radixq_shared.background import Background
from radixq_shared.deltas import Delta
from radixq_shared.store.jobs import checkpoints, lifecycle
from radixq_worker.service import checkpoint_writer
from radixq_worker.service.attempts.checkpointing import SqlCheckpointer
from radixq_worker.service.checkpoint_writer import CheckpointWriter
from tests.support.stores import REQUEST


class Gateway:
    def __init__(self, db):
        self.db, self.heard = db, asyncio.Queue()

    def checkpointed(self, gateway, job_id, position, deltas):
        assert self.db(checkpoints.read, job_id)[position:] == deltas
        self.heard.put_nowait((job_id, position, len(deltas)))

    async def hears(self, count):
        return {await asyncio.wait_for(self.heard.get(), 10) for _ in range(count)}


@pytest.fixture
def gateway(db):
    return Gateway(db)


@pytest.fixture
async def stream(db, store, gateway):
    background = Background()
    writer = CheckpointWriter(store, gateway, background)

    def stream(attempt=1):
        work = db.accept(request=structs.replace(REQUEST, stream=True))
        claim = replace(db(lifecycle.claim, work, "w"), attempt=attempt)
        return work.job_id, SqlCheckpointer(claim, "", store, writer)

    yield stream
    await background.close()


def token(offset):
    return Delta(0, offset, [1], "a", calls=[])


async def test_only_the_first_and_last_tokens_skip_the_round(stream, gateway, monkeypatch):
    monkeypatch.setattr(checkpoint_writer, "MIN_PAUSE_SECONDS", 300)
    for job_id, checkpointer in (stream(), stream()):
        checkpointer.record(token(0))
        assert await gateway.hears(1) == {(job_id, 0, 1)}
        for offset in (1, 2):
            checkpointer.record(token(offset))
            await asyncio.sleep(0.05)
        await checkpointer.close(resumable=False)
        assert await gateway.hears(1) == {(job_id, 1, 2)}


async def test_a_round_is_one_write(stream, gateway, monkeypatch):
    write_all, sizes = checkpoints.write_all, []
    monkeypatch.setattr(
        checkpoints, "write_all", lambda sql, rows: sizes.append(len(rows)) or write_all(sql, rows)
    )
    streams, (_, stale) = dict(stream() for _ in range(20)), stream(attempt=0)
    for offset in (0, 1):
        for checkpointer in (stale, *streams.values()):
            checkpointer.record(token(offset))
        assert await gateway.hears(20) == {(job_id, offset, 1) for job_id in streams}
    assert sizes == [21, 21]

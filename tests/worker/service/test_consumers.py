"""A worker takes from its queues what it has slots for."""

import asyncio
from collections import Counter

import pytest

from radixq_shared.broker import BrokerUnavailable, Lane, MemoryBroker, Route
from radixq_worker.service.consumers import POLL_SECONDS, QueueConsumers

SLOTS = 16


class FakeWorker:
    def __init__(self):
        self.broker, self.unacked, self.takes_jobs = MemoryBroker(), [], True
        self.consumers = QueueConsumers(
            self.broker, "m", "w", SLOTS, lambda: self.takes_jobs, self._take
        )

    async def offer(self, lane, count, sequences=1, worker=None):
        for _ in range(count):
            await self.broker.publish(Route("m", lane), bytes(sequences), worker)
            await asyncio.sleep(0.001)
        return self.lanes()

    async def finish(self, count):
        for _ in range(count):
            queue, delivery = self.unacked.pop(0)
            self.consumers.count(queue, -1, -len(delivery.body))
            delivery.ack()
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.01)
        return self.lanes()

    def lanes(self):
        return Counter(queue.lane for queue, _ in self.unacked)

    def _take(self, queue, delivery):
        self.unacked.append((queue, delivery))
        self.consumers.count(queue, 1, len(delivery.body))


@pytest.fixture
async def worker():
    worker = FakeWorker()
    await worker.consumers.start()
    yield worker
    await worker.consumers.close()


async def test_a_full_worker_leaves_batch_work_to_others_until_it_has_room(worker):
    await worker.offer(Lane.INTERACTIVE, SLOTS + 4)
    assert await worker.offer(Lane.BATCH, 100) == {Lane.INTERACTIVE: SLOTS}
    assert await worker.finish(SLOTS + 4) == {Lane.BATCH: SLOTS}


async def test_batch_work_keeps_no_request_out(worker):
    await worker.offer(Lane.BATCH, 100)
    assert (await worker.offer(Lane.INTERACTIVE, 100))[Lane.INTERACTIVE] == SLOTS


async def test_a_job_counts_for_each_of_its_choices(worker):
    assert await worker.offer(Lane.INTERACTIVE, 100, sequences=8) == {Lane.INTERACTIVE: 3}


async def test_resumed_jobs_go_to_a_full_worker_only_if_no_other_took_them(worker):
    await worker.offer(Lane.INTERACTIVE, 100)
    assert await worker.offer(Lane.RESUMED, 8) == {Lane.INTERACTIVE: SLOTS}
    await asyncio.sleep(2 * POLL_SECONDS)
    assert worker.lanes() == {Lane.INTERACTIVE: SLOTS, Lane.RESUMED: SLOTS // 4}


@pytest.mark.parametrize("sequences", [1, 8])
async def test_a_full_worker_still_reads_its_own_queue_but_not_without_end(worker, sequences):
    await worker.offer(Lane.INTERACTIVE, 100, sequences)
    assert (await worker.offer(Lane.RESUMED, 1, worker="w"))[Lane.RESUMED] == 1
    assert SLOTS < (await worker.offer(Lane.RESUMED, 40, worker="w"))[Lane.RESUMED] <= 1.5 * SLOTS


async def test_a_start_survives_a_dropped_connection(monkeypatch):
    worker = FakeWorker()

    async def drop(*_):
        monkeypatch.undo()
        raise BrokerUnavailable

    monkeypatch.setattr(worker.broker, "consume", drop)
    await worker.consumers.start()
    assert await worker.offer(Lane.RESUMED, 100) == {Lane.RESUMED: SLOTS}
    await worker.consumers.close()


async def test_a_stopping_worker_takes_nothing(worker):
    worker.takes_jobs = False
    await worker.consumers.adjust()
    assert not await worker.offer(Lane.INTERACTIVE, 1)

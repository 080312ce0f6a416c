"""A worker takes from its queues what it has slots for."""

import asyncio
from collections import Counter

import pytest

from radixq_shared.broker import BrokerUnavailable, Lane, MemoryBroker, Route
from radixq_worker.service.consumers import LOOK_SECONDS, QueueConsumers

SLOTS = 16


class Taker:
    def __init__(self):
        self.broker, self.held, self.is_open = MemoryBroker(), [], True
        self.inflow = QueueConsumers(self.broker, "m", "w", SLOTS, lambda: self.is_open, self._take)

    async def offer(self, lane, count, sequences=1):
        for _ in range(count):
            await self.broker.publish(Route("m", lane), bytes(sequences))
            await asyncio.sleep(0.001)
        return self.lanes()

    async def finish(self, count):
        for _ in range(count):
            source, delivery = self.held.pop(0)
            self.inflow.count(source, -1, -len(delivery.body))
            delivery.ack()
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.01)
        return self.lanes()

    def lanes(self):
        return Counter(source.lane for source, _ in self.held)

    def _take(self, source, delivery):
        self.held.append((source, delivery))
        self.inflow.count(source, 1, len(delivery.body))


@pytest.fixture
async def taker():
    taker = Taker()
    await taker.inflow.start()
    yield taker
    await taker.inflow.close()


async def test_a_full_worker_leaves_batch_work_to_others_until_it_has_room(taker):
    await taker.offer(Lane.INTERACTIVE, SLOTS + 4)
    assert await taker.offer(Lane.BATCH, 100) == {Lane.INTERACTIVE: SLOTS}
    assert await taker.finish(SLOTS + 4) == {Lane.BATCH: SLOTS}


async def test_batch_work_keeps_no_request_out(taker):
    await taker.offer(Lane.BATCH, 100)
    assert (await taker.offer(Lane.INTERACTIVE, 100))[Lane.INTERACTIVE] == SLOTS


async def test_a_job_counts_for_each_of_its_choices(taker):
    assert await taker.offer(Lane.INTERACTIVE, 100, sequences=8) == {Lane.INTERACTIVE: 3}


async def test_resumed_jobs_go_to_a_full_worker_only_if_no_other_took_them(taker):
    await taker.offer(Lane.INTERACTIVE, 100)
    assert await taker.offer(Lane.RESUMED, 8) == {Lane.INTERACTIVE: SLOTS}
    await asyncio.sleep(2 * LOOK_SECONDS)
    assert taker.lanes() == {Lane.INTERACTIVE: SLOTS, Lane.RESUMED: SLOTS // 4}


async def test_a_start_survives_a_dropped_connection(monkeypatch):
    taker = Taker()

    async def drop(*_):
        monkeypatch.undo()
        raise BrokerUnavailable

    monkeypatch.setattr(taker.broker, "consume", drop)
    await taker.inflow.start()
    assert await taker.offer(Lane.RESUMED, 100) == {Lane.RESUMED: SLOTS}
    await taker.inflow.close()


async def test_a_closed_worker_takes_nothing(taker):
    taker.is_open = False
    await taker.inflow.adjust()
    assert not await taker.offer(Lane.INTERACTIVE, 1)

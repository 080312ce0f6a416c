"""How much work a worker takes from each of its queues: what it has slots for, and no more.

A consumer's prefetch limit cannot change, and RabbitMQ has no limit across queues. So each queue
gets a few consumers, each for a share of the slots, which are added and cancelled as the load
shifts. Under a steady load none is, and an ack brings the next job with no round trip of ours.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import ceil, floor
from typing import NamedTuple

from radixq_shared.background import Background
from radixq_shared.broker import Broker, BrokerUnavailable, Delivery, Lane, Route, Subscription

SHARES = 4
LOOK_SECONDS = 0.5
START_RETRIES = 5


class Source(NamedTuple):
    lane: Lane
    own: bool = False  # the queue of jobs whose prompts this worker is thought to hold


SOURCES = (*map(Source, Lane), Source(Lane.RESUMED, own=True))


class QueueConsumers:
    def __init__(
        self,
        broker: Broker,
        pool: str,
        worker: str,
        slots: int,
        is_open: Callable[[], bool],
        on_delivery: Callable[[Source, Delivery], None],
    ) -> None:
        self._broker = broker
        self._pool = pool
        self._worker = worker
        self._slots = slots
        self._is_open = is_open
        self._on_delivery = on_delivery
        count = min(SHARES, slots)
        self._shares = [(slots + index) // count for index in range(count)]
        self._consumers: dict[Source, list[Subscription]] = {source: [] for source in SOURCES}
        self._jobs: Counter[Source] = Counter()
        self._sequences: Counter[Source] = Counter()
        self._resumed_are_waiting = False
        self._changed = asyncio.Event()
        self._adjusting = asyncio.Lock()
        self._background = Background()

    async def start(self) -> None:
        # RabbitMQ drops a connection that consumes from a queue while another is creating it.
        for _ in range(START_RETRIES):
            with suppress(BrokerUnavailable):
                await self._resize()
                break
            await asyncio.sleep(1)
        await self._resize()
        self._background.repeat(self._follow_changes, every=0)
        self._background.repeat(self._look_for_resumed, every=LOOK_SECONDS)

    @property
    def taken(self) -> tuple[int, int]:
        """How many jobs and sequences the worker is thought to hold."""
        return self._jobs.total(), self._sequences.total()

    def count(self, source: Source, jobs: int, sequences: int) -> None:
        """Note that the worker holds so many more of each, or fewer."""
        self._jobs[source] += jobs
        self._sequences[source] += sequences
        self.reconsider()

    def reconsider(self) -> None:
        self._changed.set()

    async def adjust(self) -> None:
        """Return once the consumers suit the load. If the broker is away, a later look does it."""
        with suppress(BrokerUnavailable):
            await self._resize()

    async def close(self) -> None:
        await self.adjust()
        await self._background.close()

    async def _follow_changes(self) -> None:
        await self._changed.wait()
        self._changed.clear()
        await self.adjust()

    async def _look_for_resumed(self) -> None:
        """Jobs that wait there have found no room anywhere, and must overtake the backlog."""
        route, is_full = (
            Route(self._pool, Lane.RESUMED),
            self._room(Lane.RESUMED) < self._shares[0],
        )
        with suppress(BrokerUnavailable):
            self._resumed_are_waiting = is_full and bool(await self._broker.backlog(route))
        self.reconsider()

    async def _resize(self) -> None:
        async with self._adjusting:
            for source, consumers in self._consumers.items():
                while len(consumers) > self._wanted(source):
                    await consumers.pop(0).cancel()
            for source, consumers in self._consumers.items():
                while len(consumers) < self._wanted(source):
                    consumers.insert(0, await self._consume(source, self._shares[len(consumers)]))

    async def _consume(self, source: Source, prefetch: int) -> Subscription:
        route, worker = Route(self._pool, source.lane), self._worker if source.own else None
        on_delivery = partial(self._on_delivery, source)
        return await self._broker.consume(route, prefetch, on_delivery, worker)

    def _wanted(self, source: Source) -> int:
        if not self._is_open():
            return 0
        room = self._room(source.lane)
        exact = max(room + self._jobs[source], 0) * len(self._shares) / self._slots
        # Half a share of slack, so that one job more or less changes nothing.
        wanted = min(max(len(self._consumers[source]), floor(exact + 0.5)), ceil(exact))
        if source == Source(Lane.RESUMED) and self._resumed_are_waiting:
            return max(wanted, int(room >= -self._jobs[source]))
        return wanted

    def _room(self, lane: Lane) -> int:
        """A batch's jobs give way in the engine, so they count only against each other."""
        rivals = (s for s in SOURCES if lane == Lane.BATCH or s.lane != Lane.BATCH)
        return self._slots - sum(self._sequences[source] for source in rivals)

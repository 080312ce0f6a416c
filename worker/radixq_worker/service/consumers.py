"""How much work a worker takes from each of its queues: what it has slots for, and no more.

A consumer's prefetch limit cannot change, and RabbitMQ has no limit across queues. So each queue
gets a few consumers, each for a share of the slots. Consumers are added and cancelled as the load
shifts. Under a steady load they stay, and each ack brings the next job with no further round trip.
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
POLL_SECONDS = 0.5
START_RETRIES = 5


class WorkQueue(NamedTuple):
    lane: Lane
    own: bool = False  # this worker's own queue, for jobs that it has cached or that overtake


QUEUES = (*map(WorkQueue, Lane), WorkQueue(Lane.RESUMED, own=True))


class QueueConsumers:
    def __init__(
        self,
        broker: Broker,
        pool: str,
        worker_id: str,
        slots: int,
        takes_jobs: Callable[[], bool],
        on_delivery: Callable[[WorkQueue, Delivery], None],
    ) -> None:
        self._broker = broker
        self._pool = pool
        self._worker_id = worker_id
        self._slots = slots
        self._takes_jobs = takes_jobs
        self._on_delivery = on_delivery
        count = min(SHARES, slots)
        self._shares = [(slots + index) // count for index in range(count)]
        self._consumers: dict[WorkQueue, list[Subscription]] = {queue: [] for queue in QUEUES}
        self._jobs: Counter[WorkQueue] = Counter()
        self._used_slots: Counter[WorkQueue] = Counter()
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
        self._background.repeat(self._adjust_on_change, every=0)
        self._background.repeat(self._poll_resumed_queue, every=POLL_SECONDS)

    @property
    def load(self) -> tuple[int, int]:
        """The number of unacked jobs, and of the slots that they count for."""
        return self._jobs.total(), self._used_slots.total()

    def count(self, queue: WorkQueue, jobs: int, slots: int) -> None:
        """Add to the load from a queue. Negative numbers subtract."""
        self._jobs[queue] += jobs
        self._used_slots[queue] += slots
        self.adjust_soon()

    def adjust_soon(self) -> None:
        self._changed.set()

    async def adjust(self) -> None:
        """Return once the consumers suit the load. If the broker is down, a poll retries."""
        with suppress(BrokerUnavailable):
            await self._resize()

    async def close(self) -> None:
        await self.adjust()
        await self._background.close()

    async def _adjust_on_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()
        await self.adjust()

    async def _poll_resumed_queue(self) -> None:
        """Resumed jobs that stay queued have found no free worker, and must overtake new jobs."""
        route = Route(self._pool, Lane.RESUMED)
        is_full = self._free_slots(Lane.RESUMED) < self._shares[0]
        with suppress(BrokerUnavailable):
            self._resumed_are_waiting = is_full and bool(await self._broker.backlog(route))
        self.adjust_soon()

    async def _resize(self) -> None:
        async with self._adjusting:
            for queue, consumers in self._consumers.items():
                while len(consumers) > self._wanted(queue):
                    await consumers.pop(0).cancel()
            for queue, consumers in self._consumers.items():
                while len(consumers) < self._wanted(queue):
                    share = self._shares[len(consumers) % len(self._shares)]
                    consumers.insert(0, await self._consume(queue, share))

    async def _consume(self, queue: WorkQueue, prefetch: int) -> Subscription:
        route, worker = Route(self._pool, queue.lane), self._worker_id if queue.own else None
        on_delivery = partial(self._on_delivery, queue)
        return await self._broker.consume(route, prefetch, on_delivery, worker)

    def _wanted(self, queue: WorkQueue) -> int:
        """How many consumers the queue should have."""
        if not self._takes_jobs():
            return 0
        free = self._free_slots(queue.lane)
        exact = max(free + self._jobs[queue], 0) * len(self._shares) / self._slots
        # Half a share of slack, so that one job more or less changes nothing.
        wanted = min(max(len(self._consumers[queue]), floor(exact + 0.5)), ceil(exact))
        if queue.own:
            return max(wanted, self._wanted_for_overtaking(queue))
        if queue.lane == Lane.RESUMED and self._resumed_are_waiting:
            return max(wanted, int(self._jobs[queue] <= self._shares[0]))
        return wanted

    def _wanted_for_overtaking(self, queue: WorkQueue) -> int:
        """However full the worker is, its own queue can bring one more job, until that queue
        alone has brought a share more than there are slots."""
        needed = self._jobs[queue] // self._shares[0] + 1
        kept = min(len(self._consumers[queue]), needed + 1)
        return min(max(needed, kept), len(self._shares) + 1)

    def _free_slots(self, lane: Lane) -> int:
        """A batch's jobs give way in the engine, so they take no slots from other lanes."""
        competing = (q for q in QUEUES if lane == Lane.BATCH or q.lane != Lane.BATCH)
        return self._slots - sum(self._used_slots[queue] for queue in competing)

"""The broker of `radixq serve`: queues in its own process, which SQL refills after a restart."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from radixq_shared.broker.base import SPILL_SECONDS, Delivery, Route, Subscription


@dataclass(eq=False)
class _Consumer:
    room: int
    on_delivery: Callable[[Delivery], None]


@dataclass(frozen=True)
class _Subscription:
    remove: Callable[[], object]

    async def cancel(self) -> None:
        self.remove()


@dataclass
class _Delivery:
    body: bytes
    queue: "_Queue"
    consumer: _Consumer
    is_settled: bool = False

    def ack(self) -> None:
        if not self.is_settled:
            self.is_settled = True
            self.consumer.room += 1
            self.queue.pump()

    def set_aside(self) -> None:
        self.ack()

    def give_back(self) -> None:
        if not self.is_settled:
            self.queue.messages.appendleft(self.body)
            self.ack()

    async def is_unacked(self) -> bool:
        return not self.is_settled


class _Queue:
    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self.consumers: dict[_Consumer, None] = {}  # an ordered set

    def put(self, body: bytes) -> None:
        self.messages.append(body)
        self.pump()

    def spill(self, body: bytes, shared: "_Queue") -> None:
        if body in self.messages:
            self.messages.remove(body)
            shared.put(body)

    def pump(self) -> None:
        while self.messages and self.consumers:
            consumer = max(self.consumers, key=lambda c: c.room)
            if not consumer.room:
                return
            self._deliver(consumer, self.messages.popleft())

    def _deliver(self, consumer: _Consumer, body: bytes) -> None:
        consumer.room -= 1
        asyncio.get_running_loop().call_soon(consumer.on_delivery, _Delivery(body, self, consumer))


class MemoryBroker:
    def __init__(self) -> None:
        self._queues: defaultdict[Route | str, _Queue] = defaultdict(_Queue)
        self._inboxes: dict[str, Callable[[bytes], None]] = {}
        self.ready = True

    async def publish(self, route: Route, body: bytes, worker: str | None = None) -> None:
        queue = self._queues[worker or route]
        queue.put(body)
        if worker:
            loop = asyncio.get_running_loop()
            loop.call_later(SPILL_SECONDS, queue.spill, body, self._queues[route])

    async def consume(
        self,
        route: Route,
        prefetch: int,
        on_delivery: Callable[[Delivery], None],
        worker: str | None = None,
    ) -> Subscription:
        queue, consumer = self._queues[worker or route], _Consumer(prefetch, on_delivery)
        queue.consumers[consumer] = None
        queue.pump()
        return _Subscription(lambda: queue.consumers.pop(consumer, None))

    async def backlog(self, route: Route) -> int:
        return len(self._queues[route].messages)

    def send(self, address: str, body: bytes) -> None:
        if on_message := self._inboxes.get(address):
            asyncio.get_running_loop().call_soon(on_message, body)

    async def listen(
        self, address: str, on_message: Callable[[bytes], None], keeps: bool = True
    ) -> Subscription:
        self._inboxes[address] = on_message
        return _Subscription(lambda: self._inboxes.pop(address, None))

    async def close(self) -> None:
        self.ready = False

"""The broker on RabbitMQ 3.10 or later. It reconnects and resubscribes by itself.

Redeclaring a queue with other arguments fails, so those below must never change, and nothing
tunable belongs among them.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

from pika import URLParameters
from pika.channel import Channel

from radixq_shared.background import Background
from radixq_shared.broker.amqp import ConfirmedChannel, Connection
from radixq_shared.broker.base import (
    SPILL_SECONDS,
    BrokerUnavailable,
    Delivery,
    Route,
    Subscription,
)
from radixq_shared.errors import CommandError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5  # a frozen consumer loses its messages after three of these
RECONNECT_SECONDS = 0.5
MAX_RECONNECT_SECONDS = 4
# RabbitMQ tells a connection of an alarm only when it publishes, so an idle one keeps trying.
PROBE_SECONDS = 0.25


@dataclass(frozen=True)
class Queue:
    name: str
    arguments: dict[str, Any]


# Nothing needs to read this one: the sweep republishes any job whose message ended up here. It
# keeps the latest such messages for an operator to look at.
DEAD_LETTERS = Queue("radixq.dead", {"x-queue-type": "quorum", "x-max-length": 10_000})


def work_queue(route: Route) -> Queue:
    arguments = {
        "x-queue-type": "quorum",
        "x-delivery-limit": 20,
        "x-overflow": "reject-publish",
        "x-dead-letter-strategy": "at-least-once",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": DEAD_LETTERS.name,
    }
    return Queue(f"radixq.work.{route.lane}.{route.model}", arguments)


def own_queue(route: Route, worker: str) -> Queue:
    # Durable and not exclusive, so that what its worker held spills when the worker dies.
    arguments = {
        "x-queue-type": "classic",
        "x-expires": 120_000,
        "x-message-ttl": round(1000 * SPILL_SECONDS),
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": work_queue(route).name,
    }
    return Queue(f"radixq.own.{worker}", arguments)


def inbox_queue(address: str) -> Queue:
    # Durable, so that it outlives a reconnection, and because 4.3 refuses transient queues.
    arguments = {"x-queue-type": "classic", "x-expires": 120_000, "x-message-ttl": 60_000}
    return Queue(f"radixq.inbox.{address}", arguments)


@dataclass(eq=False)
class _Consumer:
    queue: Queue
    prefetch: int | None  # None: messages are not acknowledged
    on_message: Callable[["_Session", int, bytes], None]  # with the delivery tag
    on_cancel: Callable[["_Consumer"], Awaitable[None]]
    tag: str = field(default_factory=lambda: uuid4().hex)
    cancelled: bool = False

    async def cancel(self) -> None:
        self.cancelled = True
        await self.on_cancel(self)


@dataclass
class _Session:
    """Two connections, because an alarm blocks one that publishes, its acks included."""

    outgoing: Connection
    incoming: Connection
    work: ConfirmedChannel
    events: Channel
    deliveries: Channel
    # A prefetch limit applies to the channel's next consumer, whichever that is.
    subscribing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def open(cls, parameters: URLParameters) -> Self:
        async with AsyncExitStack() as on_failure:
            connections = []
            for _ in range(2):
                connections.append(Connection(parameters))
                on_failure.push_async_callback(connections[-1].close)
                await connections[-1].opened()
            outgoing, incoming = connections
            work = await ConfirmedChannel.open(outgoing)
            session = cls(
                outgoing, incoming, work, await outgoing.channel(), await incoming.channel()
            )
            await session.declare(DEAD_LETTERS)
            on_failure.pop_all()
            return session

    async def declare(self, queue: Queue) -> int:
        """Create the queue if it is missing, and return how many messages wait in it."""
        frame = await self.incoming.call(
            self.deliveries.queue_declare, queue=queue.name, durable=True, arguments=queue.arguments
        )
        return int(frame.method.message_count)

    async def subscribe(self, consumer: _Consumer) -> None:
        def on_message(_channel: Channel, method: Any, _properties: Any, body: bytes) -> None:
            consumer.on_message(self, method.delivery_tag, body)

        async with self.subscribing:
            if consumer.cancelled:
                return
            await self.declare(consumer.queue)
            await self.incoming.call(
                self.deliveries.basic_qos, prefetch_count=consumer.prefetch or 0
            )
            consumer.tag = uuid4().hex
            await self.incoming.call(
                self.deliveries.basic_consume,
                queue=consumer.queue.name,
                on_message_callback=on_message,
                auto_ack=consumer.prefetch is None,
                consumer_tag=consumer.tag,
            )

    async def unsubscribe(self, consumer: _Consumer) -> None:
        async with self.subscribing:
            if not self.is_open or consumer.tag not in self.deliveries.consumer_tags:
                return
            if consumer.prefetch is None:
                # pika takes no callback for a consumer without acks, so wait for a later reply.
                self.deliveries.basic_cancel(consumer.tag)
                await self.declare(DEAD_LETTERS)
            else:
                await self.incoming.call(self.deliveries.basic_cancel, consumer_tag=consumer.tag)

    @property
    def is_open(self) -> bool:
        return bool(self.events.is_open and self.deliveries.is_open)

    async def close(self) -> None:
        await asyncio.gather(self.outgoing.close(), self.incoming.close())


@dataclass
class _Delivery:
    """A tag means something only on its own channel. If that is gone, so is the delivery."""

    body: bytes
    tag: int
    session: _Session
    is_settled: bool = False

    def ack(self) -> None:
        self._settle(self.session.deliveries.basic_ack)

    def set_aside(self) -> None:
        self._settle(partial(self.session.deliveries.basic_reject, requeue=False))

    def give_back(self) -> None:
        self._settle(partial(self.session.deliveries.basic_reject, requeue=True))

    async def is_held(self) -> bool:
        # A process that has just woken up may read a message before it reads that the channel died.
        try:
            await self.session.declare(DEAD_LETTERS)
        except BrokerUnavailable:
            self.is_settled = True
            await self.session.close()  # if the broker is only slow, this makes it deliver again
        return not self.is_settled

    def _settle(self, how: Callable[[int], None]) -> None:
        if not self.is_settled and self.session.deliveries.is_open:
            how(self.tag)
        self.is_settled = True


class RabbitBroker:
    def __init__(self, parameters: URLParameters, session: _Session) -> None:
        self._parameters = parameters
        self._consumers: list[_Consumer] = []
        self._failing: Queue | None = None
        self._failures = 0  # in a row, to subscribe to that queue
        self._background = Background()
        self._has_sent = False  # since the last probe was due
        self._adopt(session)
        self._background.repeat(self._reconnect_if_lost, every=RECONNECT_SECONDS)
        self._background.repeat(self._probe, every=PROBE_SECONDS)

    @classmethod
    async def connect(cls, url: str) -> Self:
        try:
            if urlsplit(url).scheme not in ("amqp", "amqps"):
                raise ValueError("it must begin with amqp:// or amqps://")
            parameters = URLParameters(url)
        except (ValueError, TypeError) as error:
            raise CommandError(f"--broker is not a valid URL: {error}.") from error
        if parameters.heartbeat is None:
            parameters.heartbeat = HEARTBEAT_SECONDS
        try:
            return cls(parameters, await _Session.open(parameters))
        except BrokerUnavailable as error:
            where = f"{parameters.host}:{parameters.port}"
            raise CommandError(f"Cannot use the broker at {where}. {error}") from error

    @property
    def ready(self) -> bool:
        return self._session.is_open and not self._session.outgoing.blocked

    async def publish(self, route: Route, body: bytes, worker: str | None = None) -> None:
        session, queue = self._session, work_queue(route)
        if worker and await session.work.publish(own_queue(route, worker).name, body):
            return
        if await session.work.publish(queue.name, body):
            return
        await session.declare(queue)
        if not await session.work.publish(queue.name, body):
            raise BrokerUnavailable(f"RabbitMQ refused a message for {queue.name}")

    async def consume(
        self,
        route: Route,
        prefetch: int,
        on_delivery: Callable[[Delivery], None],
        worker: str | None = None,
    ) -> Subscription:
        def on_message(session: _Session, tag: int, body: bytes) -> None:
            on_delivery(_Delivery(body, tag, session))

        queue = own_queue(route, worker) if worker else work_queue(route)
        return await self._add(_Consumer(queue, prefetch, on_message, self._remove))

    async def backlog(self, route: Route) -> int:
        return await self._session.declare(work_queue(route))

    def send(self, address: str, body: bytes) -> None:
        if self.ready:
            self._session.events.basic_publish("", inbox_queue(address).name, body)
            self._has_sent = True

    async def listen(self, address: str, on_message: Callable[[bytes], None]) -> Subscription:
        def on_body(_session: _Session, _tag: int, body: bytes) -> None:
            on_message(body)

        return await self._add(_Consumer(inbox_queue(address), None, on_body, self._remove))

    async def close(self) -> None:
        await self._background.close()
        await self._session.close()

    async def _add(self, consumer: _Consumer) -> _Consumer:
        await self._subscribe(consumer)
        self._consumers.append(consumer)
        return consumer

    async def _remove(self, consumer: _Consumer) -> None:
        self._consumers = [each for each in self._consumers if each is not consumer]
        with suppress(BrokerUnavailable):
            await self._session.unsubscribe(consumer)

    async def _subscribe(self, consumer: _Consumer) -> None:
        session = self._session
        was_open = session.is_open
        try:
            await session.subscribe(consumer)
        except BrokerUnavailable:
            if was_open:
                self._failures = self._failures + 1 if consumer.queue == self._failing else 1
                self._failing = consumer.queue
            await session.close()  # or a late answer would leave a consumer that nobody knows
            raise
        if consumer.queue == self._failing:
            self._failures, self._failing = 0, None

    async def _probe(self) -> None:
        if not self._has_sent:
            self.send("nobody", b"")
        self._has_sent = False

    async def _resubscribe(self, consumer: _Consumer) -> None:
        try:
            await self._subscribe(consumer)
        except BrokerUnavailable as error:
            log.warning("%s", error)  # the next session subscribes everyone

    def _adopt(self, session: _Session) -> None:
        self._session = session
        session.deliveries.add_on_cancel_callback(self._on_cancelled_by_broker)

    def _on_cancelled_by_broker(self, frame: Any) -> None:
        """The queue was deleted, or a message was held past the consumer timeout."""
        for consumer in self._consumers:
            if consumer.tag == frame.method.consumer_tag:
                self._background.spawn(self._resubscribe(consumer))

    async def _reconnect_if_lost(self) -> None:
        if self._session.is_open:
            return
        log.warning("Lost RabbitMQ; reconnecting")
        await self._session.close()
        # Each lost session uses up one delivery of every message that it held. So while one queue
        # keeps failing, sessions come ever more slowly, and try that queue before the sound ones.
        if self._failures > 1:
            doubled = RECONNECT_SECONDS * 2 ** min(self._failures - 1, 10)
            await asyncio.sleep(min(doubled, MAX_RECONNECT_SECONDS))
        while not self._session.is_open:
            try:
                self._adopt(await _Session.open(self._parameters))
            except BrokerUnavailable:
                await asyncio.sleep(RECONNECT_SECONDS)
        for consumer in sorted(self._consumers, key=lambda each: each.queue != self._failing):
            await self._resubscribe(consumer)
        log.info("Reconnected to RabbitMQ")

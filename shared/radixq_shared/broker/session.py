"""The connections, channels and deliveries that last until the next reconnection."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from uuid import uuid4

from pika import URLParameters
from pika.channel import Channel

from radixq_shared.broker.amqp import ConfirmedChannel, Connection
from radixq_shared.broker.base import BrokerUnavailable
from radixq_shared.broker.queues import DEAD_LETTERS, Queue

# A missing work queue may have just been deleted. If it is back too soon, RabbitMQ 3.10 does not
# cancel its old consumers. They get nothing more, and bounce messages into the dead letters.
CREATION_PAUSE_SECONDS = 0.5
# Without this, RabbitMQ stalls the channel while it tries to consume again from a classic queue
# whose node is down. Quorum queues refuse the argument.
_CANCEL_IF_QUEUE_IS_LOST = {"x-cancel-on-ha-failover": True}
# RabbitMQ 4 takes a minute to refuse a classic queue whose node is down.
CLASSIC_QUEUE_SECONDS = 2.0
PUBLISH_TRIES = 12
PUBLISH_PAUSE_SECONDS = 0.25


@dataclass(eq=False)
class Consumer:
    queue: Queue
    prefetch: int | None  # None: messages are not acknowledged
    on_message: Callable[["Session", int, bytes], None]  # with the delivery tag
    on_cancel: Callable[["Consumer"], Awaitable[None]]
    tag: str = ""
    cancelled: bool = False

    async def cancel(self) -> None:
        self.cancelled = True
        await self.on_cancel(self)


@dataclass
class Session:
    """Two connections, because an alarm blocks a publishing connection, its acks included."""

    outgoing: Connection
    incoming: Connection
    work: ConfirmedChannel
    events: Channel
    deliveries: Channel
    names: dict[str, str]  # the name that each classic queue has now; it outlasts the session
    # A prefetch limit applies to the channel's next consumer, whichever that is.
    subscribing: asyncio.Lock = field(default_factory=asyncio.Lock)
    renewing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def open(cls, parameters: URLParameters, names: dict[str, str]) -> Self:
        async with AsyncExitStack() as on_failure:
            connections = []
            for _ in range(2):
                connections.append(Connection(parameters))
                on_failure.push_async_callback(connections[-1].close)
                await connections[-1].opened()
            outgoing, incoming = connections
            work = await ConfirmedChannel.open(outgoing)
            events, deliveries = await outgoing.channel(), await incoming.channel()
            session = cls(outgoing, incoming, work, events, deliveries, names)
            await session.round_trip()
            on_failure.pop_all()
            return session

    async def publish(self, queue: Queue, body: bytes) -> None:
        """To a quorum queue, which may be missing, or be electing a leader."""
        for _ in range(PUBLISH_TRIES):
            if await (channel := self.work).publish(queue.name, body):
                return
            await self.declare(queue)
            # On RabbitMQ 3.10, a channel that has found a queue's leader down never looks again.
            async with self.renewing:
                if self.work is channel:
                    await asyncio.sleep(PUBLISH_PAUSE_SECONDS)
                    self.work = await ConfirmedChannel.open(self.outgoing)
                    channel.retire()
        raise BrokerUnavailable(f"RabbitMQ refused a message for {queue.name}")

    async def declare(self, queue: Queue) -> int:
        """Create a quorum queue if it is missing, and return how many messages wait in it."""
        try:
            frame = await self.incoming.attempt(Channel.queue_declare, queue.name, passive=True)
        except BrokerUnavailable:
            await asyncio.sleep(CREATION_PAUSE_SECONDS)
            frame = await self._create(queue, queue.name)
        return int(frame.method.message_count)

    async def round_trip(self) -> None:
        """Wait until the broker has handled all that was sent on the deliveries' channel."""
        await self.incoming.call(
            self.deliveries.queue_declare,
            queue=DEAD_LETTERS.name,
            durable=True,
            arguments=DEAD_LETTERS.arguments,
        )

    def serves(self, consumer: Consumer) -> bool:
        return self.is_open and consumer.tag in self.deliveries.consumer_tags

    async def subscribe(self, consumer: Consumer) -> None:
        """A queue that cannot be declared leaves the session and its other consumers alone."""
        async with self.subscribing:
            if consumer.cancelled or self.serves(consumer):
                return
            if consumer.queue.is_quorum:
                await self.declare(consumer.queue)
                name = consumer.queue.name
            else:
                name = await self._declare_classic(consumer.queue)
            try:
                await self._consume(consumer, name)
            except BrokerUnavailable:
                await self.close()  # or a late reply would leave an untracked consumer
                raise

    async def _declare_classic(self, queue: Queue) -> str:
        """Returns the name that it had before, or else the next one that is not on a lost node."""
        names, last = queue.names, self.names.get(queue.name)
        first = names.index(last or queue.name)
        for name in names[first:] + names[:first]:
            with suppress(BrokerUnavailable, TimeoutError):
                async with asyncio.timeout(CLASSIC_QUEUE_SECONDS if name == last else None):
                    await self._create(queue, name)
                if last and name != last:  # it may hold copies of what has been received
                    await self.incoming.attempt(Channel.queue_purge, name)
                self.names[queue.name] = name
                return name
        raise BrokerUnavailable(f"RabbitMQ cannot provide the queue {queue.name}")

    async def _create(self, queue: Queue, name: str) -> Any:
        declaration = {"durable": True, "arguments": queue.arguments}
        return await self.incoming.attempt(Channel.queue_declare, name, **declaration)

    async def _consume(self, consumer: Consumer, name: str) -> None:
        def on_message(_channel: Channel, method: Any, _properties: Any, body: bytes) -> None:
            consumer.on_message(self, method.delivery_tag, body)

        await self.incoming.call(self.deliveries.basic_qos, prefetch_count=consumer.prefetch or 0)
        consumer.tag = uuid4().hex
        await self.incoming.call(
            self.deliveries.basic_consume,
            queue=name,
            on_message_callback=on_message,
            auto_ack=consumer.prefetch is None,
            consumer_tag=consumer.tag,
            arguments=None if consumer.queue.is_quorum else _CANCEL_IF_QUEUE_IS_LOST,
        )

    async def unsubscribe(self, consumer: Consumer) -> None:
        async with self.subscribing:
            if not self.serves(consumer):
                return
            if consumer.prefetch is None:
                # pika takes no callback for a consumer without acks, so wait for a later reply.
                self.deliveries.basic_cancel(consumer.tag)
                await self.round_trip()
            else:
                await self.incoming.call(self.deliveries.basic_cancel, consumer_tag=consumer.tag)

    @property
    def is_open(self) -> bool:
        return bool(self.events.is_open and self.deliveries.is_open)

    @property
    def failure(self) -> BrokerUnavailable | None:
        return self.incoming.failure or self.outgoing.failure

    async def close(self) -> None:
        await asyncio.gather(self.outgoing.close(), self.incoming.close())


@dataclass
class SessionDelivery:
    """A tag is valid only on its own channel. Once the channel closes, settling does nothing."""

    body: bytes
    tag: int
    session: Session
    is_settled: bool = False

    def ack(self) -> None:
        self._settle(self.session.deliveries.basic_ack)

    def set_aside(self) -> None:
        self._settle(partial(self.session.deliveries.basic_reject, requeue=False))

    def give_back(self) -> None:
        self._settle(partial(self.session.deliveries.basic_reject, requeue=True))

    async def is_unacked(self) -> bool:
        # A process that has just woken up may read a message before it reads that the channel died.
        try:
            await self.session.round_trip()
        except BrokerUnavailable:
            self.is_settled = True
            await self.session.close()  # if the broker is only slow, this makes it deliver again
        return not self.is_settled

    def _settle(self, how: Callable[[int], None]) -> None:
        if not self.is_settled and self.session.deliveries.is_open:
            how(self.tag)
        self.is_settled = True

"""The connections, channels and deliveries that last until the next reconnection."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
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


@dataclass(eq=False)
class Consumer:
    queue: Queue
    prefetch: int | None  # None: messages are not acknowledged
    on_message: Callable[["Session", int, bytes], None]  # with the delivery tag
    on_cancel: Callable[["Consumer"], Awaitable[None]]
    tag: str = field(default_factory=lambda: uuid4().hex)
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
            await session._create(DEAD_LETTERS)
            on_failure.pop_all()
            return session

    async def declare(self, queue: Queue) -> int:
        """Create the queue if it is missing, and return how many messages wait in it."""
        if queue.is_quorum:
            if (count := await self.incoming.count_messages(queue.name)) is not None:
                return count
            await asyncio.sleep(CREATION_PAUSE_SECONDS)
        return await self._create(queue)

    async def round_trip(self) -> None:
        """Wait until the broker has handled all that was sent on the deliveries' channel."""
        await self._create(DEAD_LETTERS)

    async def _create(self, queue: Queue) -> int:
        frame = await self.incoming.call(
            self.deliveries.queue_declare, queue=queue.name, durable=True, arguments=queue.arguments
        )
        return int(frame.method.message_count)

    async def subscribe(self, consumer: Consumer) -> None:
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

    async def unsubscribe(self, consumer: Consumer) -> None:
        async with self.subscribing:
            if not self.is_open or consumer.tag not in self.deliveries.consumer_tags:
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

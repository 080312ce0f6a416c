"""The broker on RabbitMQ 3.10 or later. It reconnects and resubscribes by itself."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

from pika import URLParameters

from radixq_shared.background import Background
from radixq_shared.broker.base import BrokerUnavailable, Delivery, Route, Subscription
from radixq_shared.broker.queues import Queue, inbox_queue, own_queue, work_queue
from radixq_shared.broker.session import Consumer, Session, SessionDelivery
from radixq_shared.errors import CommandError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 5  # a frozen consumer loses its messages after three of these
RECONNECT_SECONDS = 0.5
MAX_RECONNECT_SECONDS = 4
# RabbitMQ tells a connection of an alarm only when it publishes, so an idle one sends probes.
PROBE_SECONDS = 0.25


class RabbitBroker:
    def __init__(self, parameters: URLParameters, session: Session) -> None:
        self._parameters = parameters
        self._consumers: list[Consumer] = []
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
            return cls(parameters, await Session.open(parameters))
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
        def on_message(session: Session, tag: int, body: bytes) -> None:
            on_delivery(SessionDelivery(body, tag, session))

        queue = own_queue(route, worker) if worker else work_queue(route)
        return await self._add(Consumer(queue, prefetch, on_message, self._remove))

    async def backlog(self, route: Route) -> int:
        return await self._session.declare(work_queue(route))

    def send(self, address: str, body: bytes) -> None:
        if self.ready:
            self._session.events.basic_publish("", inbox_queue(address).name, body)
            self._has_sent = True

    async def listen(
        self, address: str, on_message: Callable[[bytes], None], keeps: bool = True
    ) -> Subscription:
        def on_body(_session: Session, _tag: int, body: bytes) -> None:
            on_message(body)

        return await self._add(Consumer(inbox_queue(address, keeps), None, on_body, self._remove))

    async def close(self) -> None:
        await self._background.close()
        await self._session.close()

    async def _add(self, consumer: Consumer) -> Consumer:
        await self._subscribe(consumer)
        self._consumers.append(consumer)
        return consumer

    async def _remove(self, consumer: Consumer) -> None:
        self._consumers = [each for each in self._consumers if each is not consumer]
        with suppress(BrokerUnavailable):
            await self._session.unsubscribe(consumer)

    async def _subscribe(self, consumer: Consumer) -> None:
        session = self._session
        was_open = session.is_open
        try:
            await session.subscribe(consumer)
        except BrokerUnavailable:
            if was_open:
                self._failures = self._failures + 1 if consumer.queue == self._failing else 1
                self._failing = consumer.queue
            await session.close()  # or a late reply would leave an untracked consumer
            raise
        if consumer.queue == self._failing:
            self._failures, self._failing = 0, None

    async def _probe(self) -> None:
        if not self._has_sent:
            self.send("nobody", b"")
        self._has_sent = False

    async def _resubscribe(self, consumer: Consumer) -> None:
        try:
            await self._subscribe(consumer)
        except BrokerUnavailable as error:
            log.warning("%s", error)  # the next session subscribes everyone

    def _adopt(self, session: Session) -> None:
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
        # keeps failing, sessions come ever more slowly, and try that queue before the others.
        if self._failures > 1:
            doubled = RECONNECT_SECONDS * 2 ** min(self._failures - 1, 10)
            await asyncio.sleep(min(doubled, MAX_RECONNECT_SECONDS))
        while not self._session.is_open:
            try:
                self._adopt(await Session.open(self._parameters))
            except BrokerUnavailable:
                await asyncio.sleep(RECONNECT_SECONDS)
        for consumer in sorted(self._consumers, key=lambda each: each.queue != self._failing):
            await self._resubscribe(consumer)
        log.info("Reconnected to RabbitMQ")

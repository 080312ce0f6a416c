"""The broker on RabbitMQ 3.10 or later. It reconnects and resubscribes by itself."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from pika import BasicProperties, URLParameters

from radixq_shared.background import Background
from radixq_shared.broker.base import BrokerUnavailable, Delivery, Route, Subscription
from radixq_shared.broker.nodes import address, parse_nodes
from radixq_shared.broker.queues import Queue, inbox_queue, own_queue, work_queue
from radixq_shared.broker.session import Consumer, Session, SessionDelivery
from radixq_shared.errors import CommandError

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 0.5
MAX_RECONNECT_SECONDS = 4
# RabbitMQ tells a connection of an alarm only when it publishes, so an idle one sends probes.
PROBE_SECONDS = 0.25


class RabbitBroker:
    def __init__(self, nodes: deque[URLParameters], session: Session) -> None:
        self._nodes = nodes  # in the order in which to try them
        self._session = session
        self._consumers: list[Consumer] = []
        self._failing: Queue | None = None
        self._failures = 0  # sessions in a row that were lost by subscribing to that queue
        self._background = Background()
        self._has_sent = False  # since the last probe was due
        self._background.repeat(self._repair, every=RECONNECT_SECONDS)
        self._background.repeat(self._probe, every=PROBE_SECONDS)

    @classmethod
    async def connect(cls, urls: str) -> Self:
        nodes = deque(parse_nodes(urls))
        try:
            return cls(nodes, await _open_session(nodes, {}))
        except BrokerUnavailable as error:
            raise CommandError(error) from error

    @property
    def ready(self) -> bool:
        return self._session.is_open and not self._session.outgoing.blocked

    async def publish(self, route: Route, body: bytes, worker: str | None = None) -> None:
        session = self._session
        for name in own_queue(route, worker).names if worker else ():
            if await session.work.publish(name, body):
                return
        await session.publish(work_queue(route), body)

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
            name, *spares = inbox_queue(address).names
            properties = BasicProperties(headers={"BCC": spares})
            self._session.events.basic_publish("", name, body, properties)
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
            if was_open and not session.is_open:
                self._failures = self._failures + 1 if consumer.queue == self._failing else 1
                self._failing = consumer.queue
            raise
        if consumer.queue == self._failing:
            self._failures, self._failing = 0, None

    async def _probe(self) -> None:
        if not self._has_sent:
            self.send("nobody", b"")
        self._has_sent = False

    async def _repair(self) -> None:
        """Replace a lost session, and each consumer that went with it or that RabbitMQ cancelled:
        its queue was deleted or was on a lost node, or it held a message past the timeout."""
        if not self._session.is_open:
            await self._reconnect()
        for consumer in sorted(self._consumers, key=lambda each: each.queue != self._failing):
            if self._session.is_open and not self._session.serves(consumer):
                try:
                    await self._subscribe(consumer)
                except BrokerUnavailable as error:
                    log.warning("%s", error)

    async def _reconnect(self) -> None:
        log.warning("Lost RabbitMQ; reconnecting. %s", self._session.failure)
        await self._session.close()
        # Each lost session uses up one delivery of every message that it held. So while one queue
        # keeps failing, sessions come ever more slowly, and try that queue before the others.
        if self._failures > 1:
            doubled = RECONNECT_SECONDS * 2 ** min(self._failures - 1, 10)
            await asyncio.sleep(min(doubled, MAX_RECONNECT_SECONDS))
        reported = ""
        while not self._session.is_open:
            try:
                self._session = await _open_session(self._nodes, self._session.names)
            except BrokerUnavailable as error:
                if reported != (reported := str(error)):
                    log.warning("%s", error)
                await asyncio.sleep(RECONNECT_SECONDS)
        log.info("Reconnected to RabbitMQ at %s", address(self._nodes[-1]))


async def _open_session(nodes: deque[URLParameters], names: dict[str, str]) -> Session:
    """On the first node that works. It goes to the back, so it is tried last once it has failed."""
    problems = []
    for node in list(nodes):
        nodes.rotate(-1)
        try:
            session = await Session.open(node, names)
        except BrokerUnavailable as error:
            problems.append(f"Cannot use the broker at {address(node)}. {str(error).rstrip('.')}.")
        else:
            for problem in problems:
                log.warning("%s", problem)
            return session
    raise BrokerUnavailable(" ".join(problems))

"""Awaitable wrappers for pika's callbacks."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any, Self

from pika import BasicProperties, URLParameters
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import AMQPError, ChannelClosedByClient
from pika.spec import Basic

from radixq_shared.broker.base import BrokerUnavailable

REPLY_TIMEOUT = 10.0
PERSISTENT = 2


class Connection:
    """One AMQP connection. When any of its channels fails it closes, to be rebuilt whole."""

    def __init__(self, parameters: URLParameters) -> None:
        self.closed = asyncio.Event()
        self.blocked = False  # by a memory or disk alarm
        self.failure: BrokerUnavailable | None = None  # why it has closed
        self._pending: set[asyncio.Future[Any]] = set()
        self._opened = self.expect()
        self._is_opening, self._is_abandoned = True, False
        self._pika = AsyncioConnection(
            parameters,
            on_open_callback=self._on_opened,
            on_open_error_callback=self._on_closed,
            on_close_callback=self._on_closed,
            custom_ioloop=asyncio.get_running_loop(),
        )
        self._pika.add_on_connection_blocked_callback(lambda *_: setattr(self, "blocked", True))
        self._pika.add_on_connection_unblocked_callback(lambda *_: setattr(self, "blocked", False))

    async def opened(self) -> None:
        await self.wait(self._opened)

    async def channel(self) -> Channel:
        channel: Channel = await self.call(lambda callback: self._pika.channel(None, callback))
        channel.add_on_close_callback(lambda _, reason: self._on_channel_closed(reason))
        return channel

    async def call(self, method: Callable[..., object], **arguments: Any) -> Any:
        """Call a pika method that takes a `callback`, and return what the callback gets."""
        reply = self.expect()
        try:
            method(callback=lambda value: _resolve(reply, value), **arguments)
        except AMQPError as error:
            reply.cancel()
            raise _unavailable(error) from error
        return await self.wait(reply)

    async def attempt(self, method: Callable[..., object], queue: str, **arguments: Any) -> Any:
        """Call a method of `Channel` that the broker may refuse or never answer. It gets a channel
        of its own, so the connection and its other channels carry on."""
        channel: Channel = await self.call(lambda callback: self._pika.channel(None, callback))

        def ask(callback: Callable[[object], None]) -> None:
            channel.add_on_close_callback(lambda _, reason: callback(reason))
            method(channel, queue, callback=callback, **arguments)

        try:
            reply = await self.call(ask)
        finally:
            with suppress(AMQPError):
                channel.close()
        if isinstance(reply, BaseException):
            raise _unavailable(reply)
        return reply

    def expect(self) -> asyncio.Future[Any]:
        """A future that fails if the connection closes first."""
        reply = asyncio.get_running_loop().create_future()
        self._pending.add(reply)
        reply.add_done_callback(self._pending.discard)
        return reply

    async def wait(self, reply: asyncio.Future[Any]) -> Any:
        try:
            async with asyncio.timeout(REPLY_TIMEOUT):
                return await reply
        except TimeoutError:
            raise BrokerUnavailable("RabbitMQ did not answer in time") from None

    async def close(self) -> None:
        if self._is_opening:  # pika's abort races with its connect, so we close once that is over
            self._is_abandoned = True
            return
        with suppress(AMQPError):
            self._pika.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.closed.wait(), 2)

    def _on_opened(self, _: object) -> None:
        self._is_opening = False
        _resolve(self._opened, None)
        if self._is_abandoned:
            self._pika.close()

    def _on_channel_closed(self, reason: BaseException) -> None:
        if not isinstance(reason, ChannelClosedByClient):
            self._fail_pending(reason)
            with suppress(AMQPError):
                self._pika.close()

    def _on_closed(self, _: object, reason: BaseException) -> None:
        self.closed.set()
        self._fail_pending(reason)

    def _fail_pending(self, reason: BaseException) -> None:
        self.failure = self.failure or _unavailable(reason)
        for reply in self._pending:
            if not reply.done():
                reply.set_exception(_unavailable(reason))


class ConfirmedChannel:
    """A channel whose persistent messages the broker confirms."""

    def __init__(self, connection: Connection, channel: Channel) -> None:
        self._connection = connection
        self._channel = channel
        self._last_tag = 0
        self._unconfirmed: dict[int, asyncio.Future[bool]] = {}

    @classmethod
    async def open(cls, connection: Connection) -> Self:
        channel = await connection.channel()
        self = cls(connection, channel)
        channel.add_on_return_callback(self._on_return)
        await connection.call(channel.confirm_delivery, ack_nack_callback=self._on_confirm)
        return self

    async def publish(self, queue: str, body: bytes) -> bool:
        """Whether the queue took the message. It does not if it is missing or refuses."""
        tag = self._last_tag + 1
        properties = BasicProperties(delivery_mode=PERSISTENT, message_id=str(tag))
        try:
            self._channel.basic_publish("", queue, body, properties, mandatory=True)
        except AMQPError as error:
            raise _unavailable(error) from error
        self._last_tag = tag
        confirmed = self._unconfirmed[tag] = self._connection.expect()
        return bool(await self._connection.wait(confirmed))

    def retire(self) -> None:
        """Close the channel once all that it has published is confirmed."""

        def close(_: object) -> None:
            with suppress(AMQPError):
                self._channel.close()

        asyncio.gather(*self._unconfirmed.values(), return_exceptions=True).add_done_callback(close)

    def _on_return(self, _channel: object, _method: object, properties: Any, _body: bytes) -> None:
        # An unroutable message is returned first, and then acked like any other.
        _resolve(self._unconfirmed[int(properties.message_id)], False)

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        tags = [last]
        if frame.method.multiple:
            tags = list(takewhile(lambda tag: tag <= last, self._unconfirmed))
        for tag in tags:
            _resolve(self._unconfirmed.pop(tag), isinstance(frame.method, Basic.Ack))


def _resolve(reply: asyncio.Future[Any], value: object) -> None:
    if not reply.done():
        reply.set_result(value)


def _unavailable(reason: BaseException) -> BrokerUnavailable:
    # pika wraps the cause in an exception for each layer that it passed through.
    while True:
        inner = getattr(reason, "exception", None) or next(iter(reason.args), None)
        inner = getattr(reason, "exceptions", [inner])[-1]
        if not isinstance(inner, BaseException):
            return BrokerUnavailable(_explain(reason))
        reason = inner


def _explain(reason: BaseException) -> str:
    if isinstance(reason, ssl.SSLCertVerificationError):
        return (
            f"Its TLS certificate failed verification: {reason.verify_message.rstrip('.')}. "
            "Use a host name that the certificate lists, and give a private CA as ?cacertfile=PATH."
        )
    if "ALERT_CERTIFICATE_REQUIRED" in repr(reason):
        return "It requires a client certificate. Give one as ?certfile=PATH&keyfile=PATH."
    return f"RabbitMQ is unavailable: {str(reason) or repr(reason)}"

"""Calls from one process to another, for questions that must be neither stored nor queued.

Both sides use inboxes that keep nothing, so a message reaches a running process or is dropped. A
call may therefore go unanswered, and must be safe to repeat elsewhere. Bodies travel in pieces,
because RabbitMQ limits the size of a message.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker.base import Broker
from radixq_shared.messages import Busy, CallMessage, MalformedMessage, Piece, Working

log = logging.getLogger(__name__)

PIECE_BYTES = 1 << 20
KEEP_ALIVE_SECONDS = 0.5
SILENCE_SECONDS = 2.0
# What a server holds at once. Beyond this it turns calls away.
MAX_CALLS = 256
MAX_HELD_BYTES = 64 << 20


class NoAnswer(Exception):
    """The other side is gone or silent, or a message was lost."""


class ServerBusy(NoAnswer):
    pass


class _Channel:
    """One side of one call."""

    def __init__(self, broker: Broker, call_id: str, own: str, other: str) -> None:
        self.arrivals: asyncio.Queue[CallMessage] = asyncio.Queue()
        self._broker = broker
        self._call_id = call_id
        self._own = own
        self._other = other

    def signal(self, kind: type[Working | Busy]) -> None:
        self._broker.send(self._other, messages.encode(kind(self._call_id)))

    async def send(self, body: bytes) -> None:
        for offset in range(0, len(body) or 1, PIECE_BYTES):
            data = body[offset : offset + PIECE_BYTES]
            piece = Piece(self._call_id, self._own, len(body), offset, data)
            self._broker.send(self._other, messages.encode(piece))
            await asyncio.sleep(0)

    async def receive(self) -> bytes:
        body = bytearray()
        while True:
            message = await self._next()
            if isinstance(message, Busy):
                raise ServerBusy
            if isinstance(message, Piece):
                if message.offset != len(body):
                    raise NoAnswer
                body += message.data
                if len(body) >= message.size:
                    return bytes(body)

    async def _next(self) -> CallMessage:
        # Several short waits, so that a stall of this process is not taken for the other's silence.
        for _ in range(round(SILENCE_SECONDS / KEEP_ALIVE_SECONDS)):
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    return await self.arrivals.get()
        raise NoAnswer


class CallClient:
    def __init__(self, broker: Broker) -> None:
        self._address = f"calls-{secrets.token_hex(8)}"
        self._broker = broker
        self._channels: dict[str, _Channel] = {}

    async def start(self) -> None:
        await self._broker.listen(self._address, self._on_message, keeps=False)

    async def call(self, address: str, body: bytes) -> bytes:
        """Waits for as long as the server says that it is working. Raises `NoAnswer`."""
        call_id = secrets.token_hex(12)
        channel = self._channels[call_id] = _Channel(self._broker, call_id, self._address, address)
        try:
            await channel.send(body)
            return await channel.receive()
        finally:
            del self._channels[call_id]

    def _on_message(self, data: bytes) -> None:
        if (message := _decode(data)) and (channel := self._channels.get(message.call_id)):
            channel.arrivals.put_nowait(message)


class CallServer:
    def __init__(
        self, broker: Broker, address: str, answer: Callable[[bytes], Awaitable[bytes]]
    ) -> None:
        self._broker = broker
        self._address = address
        self._answer = answer
        self._background = Background()
        self._channels: dict[str, _Channel] = {}
        self._held_bytes = 0

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        inbox = await self._broker.listen(self._address, self._on_message, keeps=False)
        self._background.repeat(self._keep_alive, every=KEEP_ALIVE_SECONDS)
        try:
            yield
        finally:
            await inbox.cancel()
            await self._background.close(grace=SILENCE_SECONDS)

    def _on_message(self, data: bytes) -> None:
        if not isinstance(piece := _decode(data), Piece):
            return
        if piece.offset == 0:
            self._admit(piece)
        if channel := self._channels.get(piece.call_id):
            channel.arrivals.put_nowait(piece)

    def _admit(self, first: Piece) -> None:
        channel = _Channel(self._broker, first.call_id, self._address, first.sender)
        if len(self._channels) >= MAX_CALLS or self._held_bytes + first.size > MAX_HELD_BYTES:
            channel.signal(Busy)
            return
        self._channels[first.call_id] = channel
        self._held_bytes += first.size
        self._background.spawn(self._serve(channel, first.call_id, first.size))

    async def _serve(self, channel: _Channel, call_id: str, size: int) -> None:
        try:
            with suppress(NoAnswer):
                await channel.send(await self._answer(await channel.receive()))
        finally:
            del self._channels[call_id]
            self._held_bytes -= size

    async def _keep_alive(self) -> None:
        for channel in self._channels.values():
            channel.signal(Working)


def _decode(data: bytes) -> CallMessage | None:
    try:
        return messages.decode_call(data)
    except MalformedMessage as error:
        log.warning("Ignoring a message: %s", error)
        return None

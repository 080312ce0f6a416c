"""Keeping the connection of a JSON response alive, with the spaces that JSON allows before it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.types import Message, Send

from radixq_gateway.http import errors
from radixq_gateway.http.responses import INTERNAL_ERROR
from radixq_shared.logs import about

log = logging.getLogger(__name__)

_HEADERS = [(b"content-type", b"application/json"), (b"x-accel-buffering", b"no")]


class Padding:
    """The first space commits the response to a 200, so it is sent only where the connection
    would otherwise be silent for minutes."""

    def __init__(self, request: Request, send: Send, interval: float) -> None:
        self._request = request
        self._send = send
        self._interval = interval
        self._has_sent_status = False
        self._timer: asyncio.TimerHandle | None = None
        self._padding: asyncio.Task[None] | None = None

    def begin_when(self, is_needed: Callable[[], bool]) -> None:
        """Ask after each interval. Once the spaces have begun, they go on until the answer."""

        def check() -> None:
            if is_needed():
                self._padding = asyncio.create_task(self._pad())
            else:
                self.begin_when(is_needed)

        if self._timer:
            self._timer.cancel()
        if self._interval and not self._padding:
            self._timer = asyncio.get_running_loop().call_later(self._interval, check)

    async def serve(self, answer: Awaitable[None]) -> None:
        """Await `answer`, which responds through `send`. If it fails after the status has gone,
        the error is the body, and the response is left incomplete. That cuts the connection, so no
        client can take the error for an answer, and an SDK repeats the request."""
        try:
            await answer
        except Exception as error:
            if not self._has_sent_status:
                raise
            self._stop()
            if errors.record(self._request, error) is INTERNAL_ERROR:
                request_id = self._request.scope["request_id"]
                log.exception("The request failed", extra=about(request_id=request_id))
            await self._write(bytes((await errors.handle(self._request, error)).body))
        finally:
            self._stop()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._stop()
            if self._has_sent_status:
                return
        await self._send(message)

    async def _pad(self) -> None:
        self._has_sent_status = True
        await self._send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS]})
        while True:
            await self._write(b" ")
            await asyncio.sleep(self._interval)

    async def _write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    def _stop(self) -> None:
        for pending in (self._timer, self._padding):
            if pending:
                pending.cancel()

"""The connection of an event stream, which is kept alive while there is nothing to say."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Send

from radixq_gateway.http import errors
from radixq_gateway.http.responses import INTERNAL_ERROR
from radixq_shared.jobs import Failure
from radixq_shared.logs import about

log = logging.getLogger(__name__)

_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds the events back
}


class EventWriter:
    """Holds the status back until the first write, so that a quick refusal can still have its own.

    After `interval` seconds without a write, it writes a comment, or proxies would hang up.
    """

    def __init__(self, request: Request, send: Send, interval: float, *, has_ids: bool) -> None:
        self.headers = dict(_HEADERS)  # what is added after the first write is not sent
        self.has_sent_status = False
        self.request = request
        self._send = send
        self._interval = interval
        self._has_ids = has_ids
        self._has_ended = False
        self._is_writing = False
        self._last_write = time.monotonic()
        self._keeping_alive: asyncio.Task[None] | None = None

    async def serve(self, answer: Awaitable[None], error_event: Callable[[Failure], bytes]) -> None:
        """Await `answer`, which writes the events. Its error is raised while it can still be the
        response's status, and is the last event after that."""
        # Most streams are over before the interval, and so never need the task.
        timer = asyncio.get_running_loop().call_later(self._interval, self._start_keeping_alive)
        if not self._interval:
            timer.cancel()
        try:
            await answer
        except Exception as error:
            if not self.has_sent_status or self._has_ended:
                raise
            if (failure := errors.record(self.request, error)) is INTERNAL_ERROR:
                request_id = self.request.scope["request_id"]
                log.exception("The stream failed", extra=about(request_id=request_id))
            await self.write(error_event(failure), is_last=True)
        finally:
            timer.cancel()
            if self._keeping_alive:
                self._keeping_alive.cancel()

    async def write(self, data: bytes, is_last: bool = False) -> None:
        """`data` is whole events, so that a comment can fall only between two."""
        self._is_writing, self._has_ended = True, is_last
        if not self.has_sent_status:
            self.has_sent_status = True
            headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        if data or is_last:
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})
            self._last_write = time.monotonic()
        self._is_writing = False

    def _start_keeping_alive(self) -> None:
        self._keeping_alive = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        filler = _filler(self.request.headers, self._has_ids)
        while not self._has_ended:
            if self._is_writing:  # the client is not reading
                await asyncio.sleep(self._interval)
            elif (left := self._last_write + self._interval - time.monotonic()) > 0:
                await asyncio.sleep(left)
            else:
                await self.write(filler)


def _filler(headers: Headers, has_ids: bool) -> bytes:
    """No bytes suit every reader, although the standard allows all of these."""
    if has_ids:
        # After an id, the OpenAI and Anthropic SDKs take any blank line for an event.
        return b": keep-alive\n"
    is_plain_aiohttp = " aiohttp/" in headers.get("user-agent", "")
    if is_plain_aiohttp and "text/event-stream" not in headers.get("accept", ""):
        # SGLang's benchmark, like others on aiohttp, parses each line that is not blank as JSON.
        return b"\n\n"
    # vLLM's benchmark drops all from a comment up to the next blank line.
    return b": keep-alive\n\n"

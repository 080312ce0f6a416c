"""Responses, including those that last for as long as their client stays."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import chain, count
from typing import Any, Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from radixq_gateway.dialects.base import Stream
from radixq_gateway.dialects.json_pieces import json_pieces
from radixq_gateway.dialects.openai.chunks import data_event
from radixq_gateway.dialects.parameters import error_body
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.logs import about

log = logging.getLogger(__name__)

INTERNAL_ERROR = Failure(500, "internal_error", "The gateway failed on this request; see its log.")

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds the events back
}


class JsonResponse(Response):
    """A body of several pieces is sent as it is made, with the event loop turning in between."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        self._pieces = json_pieces(content)
        return next(self._pieces)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (second := next(self._pieces, None)) is None:
            await super().__call__(scope, receive, send)
            return
        del self.headers["content-length"]
        status, headers = self.status_code, self.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        for piece in chain([self.body, second], self._pieces):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body"})


class WhileConnected(Response):
    """Answers through a function, which is cancelled if the client goes away."""

    def __init__(self, answer: Callable[[Send], Awaitable[None]]) -> None:
        super().__init__()
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.ensure_future(self._answer(send))
        watching = asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([answering, watching], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            watching.cancel()


class Feed(Protocol):
    """A job's progress: an `Attachment`, or a `Follower`."""

    job_id: str
    outcome: Outcome | None

    async def next_deltas(self) -> list[Delta]:
        """Empty when the job has completed. Raises whatever kept it from that."""


async def completion(feed: Feed) -> Outcome:
    while await feed.next_deltas():
        pass
    assert feed.outcome
    return feed.outcome


async def send_stream(
    feed: Feed,
    stream: Stream,
    send: Send,
    headers: Mapping[str, str],
    *,
    resumable: bool = False,
    skip: int = 0,
) -> None:
    """Send a job's events, but for the first `skip`.

    Unless it is `resumable`, nothing is sent before the first token, so that even a worker's
    refusal gets its real status.
    """
    numbers = count()

    async def write(events: Iterable[bytes], more: bool = True) -> None:
        if (data := b"".join([event for event in events if next(numbers) >= skip])) or not more:
            await send({"type": "http.response.body", "body": data, "more_body": more})

    deltas = [] if resumable else await feed.next_deltas()
    raw = [
        (name.encode(), value.encode()) for name, value in {**_STREAM_HEADERS, **headers}.items()
    ]
    await send({"type": "http.response.start", "status": 200, "headers": raw})
    try:
        await write(stream.start())
        while deltas := deltas or await feed.next_deltas():
            await write(event for delta in deltas for event in stream.advance(delta))
            deltas = []
        outcome = await completion(feed)
    except RequestError as error:
        stored = feed.outcome
        outcome = stored if stored and stored.error else Outcome(Status.FAILED, error=error.failure)
    except Exception:
        log.exception("The stream failed", extra=about(job_id=feed.job_id))
        outcome = Outcome(Status.FAILED, error=INTERNAL_ERROR)
    if resumable and outcome.error and outcome is not feed.outcome:
        # Only this connection has failed, so it must not use up any of the job's event numbers.
        await send({"type": "http.response.body", "body": data_event(error_body(outcome.error))})
    else:
        await write(stream.finish(outcome), more=False)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass

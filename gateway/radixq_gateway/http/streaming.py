"""Sending a job's feed as server-sent events."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from starlette.types import Send

from radixq_gateway.drain import Deadline
from radixq_gateway.http.cursor import Cursor, unknown_event
from radixq_gateway.http.responses import INTERNAL_ERROR
from radixq_gateway.jobs.feed import Feed
from radixq_gateway.translation.endpoint import Stream
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.logs import about

log = logging.getLogger(__name__)

_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # or nginx holds the events back
}


class EventStream:
    """One response. Only a stream that can be resumed has a `cursor`."""

    def __init__(
        self,
        feed: Feed,
        stream: Stream,
        cursor: Cursor | None,
        send: Send,
        headers: Mapping[str, str],
    ) -> None:
        self._feed = feed
        self._stream = stream
        self._cursor = cursor
        self._send = send
        self._headers = headers
        self._has_begun = False

    async def send(self, deadline: Deadline, *, at_once: bool) -> None:
        """Unless it begins `at_once`, the response waits for the job's first token, so that even
        a worker's refusal gets its real status. Raises only if the response has not begun."""
        try:
            async with deadline.enforced():
                outcome = await self._send_deltas(at_once)
        except Exception as error:
            if not self._has_begun:
                raise
            if isinstance(error, RequestError):
                await self._interrupt(error.failure)
            else:
                log.exception("The stream failed", extra=about(job_id=self._feed.job_id))
                await self._interrupt(INTERNAL_ERROR)
        else:
            await self._write(self._stream.finish(outcome), is_last=True)

    async def _send_deltas(self, at_once: bool) -> Outcome:
        feed = self._feed
        if self._cursor:
            self._cursor.start(feed.job_id)
        first = [] if at_once else await feed.next_deltas()
        await self._write(chain(self._stream.start(), self._events(first)))
        while deltas := await feed.wait_for_deltas():
            await self._write(self._events(deltas))
            if feed.is_behind:  # a long replay must not hold up other requests
                await asyncio.sleep(0)
        # The job's own error is an event of its stream. Any other failure is this connection's.
        if feed.outcome and feed.failure == feed.outcome.error:
            return feed.outcome
        assert feed.failure
        raise RequestError.from_failure(feed.failure)

    def _events(self, deltas: list[Delta]) -> Iterator[bytes]:
        for delta in deltas:
            if self._cursor:
                self._cursor.advance(delta)
            yield from self._stream.advance(delta)

    async def _write(self, events: Iterable[bytes], is_last: bool = False) -> None:
        cursor = self._cursor
        data = b"".join(map(cursor.label, events) if cursor else events)
        if cursor and not cursor.is_verified:
            if is_last:
                raise unknown_event()
            return
        if not self._has_begun:
            self._has_begun = True
            headers = [(k.encode(), v.encode()) for k, v in {**_HEADERS, **self._headers}.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        if data or is_last:
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def _interrupt(self, failure: Failure) -> None:
        if self._cursor:  # the job goes on, so this event is not one of the job's, and has no id
            event = self._stream.interrupt(failure)
            await self._send({"type": "http.response.body", "body": event})
        else:
            failed = Outcome(Status.FAILED, error=failure)
            await self._write(self._stream.finish(failed), is_last=True)

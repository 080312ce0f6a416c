"""Sending a job's feed as server-sent events."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from itertools import chain

from radixq_gateway.drain import Deadline
from radixq_gateway.http.cursor import Cursor, unknown_event
from radixq_gateway.http.event_writer import EventWriter
from radixq_gateway.http.responses import INTERNAL_ERROR, next_piece
from radixq_gateway.jobs.feed import Feed
from radixq_gateway.translation.endpoint import Stream
from radixq_gateway.translation.json_pieces import PIECE_BYTES, in_pieces
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.logs import about

log = logging.getLogger(__name__)


class EventStream:
    """One response. Only a stream that can be resumed has a `cursor`."""

    def __init__(
        self, feed: Feed, stream: Stream, cursor: Cursor | None, writer: EventWriter
    ) -> None:
        self._feed = feed
        self._stream = stream
        self._cursor = cursor
        self._writer = writer
        self._has_begun = False

    async def send(self, deadline: Deadline, *, at_once: bool) -> None:
        """Unless it begins `at_once`, the first event waits for the job's first token, so that even
        a worker's refusal can get its real status. Raises only before the events have begun."""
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
        first = [] if at_once else await self._first_deltas()
        await self._write(chain(self._stream.start(), self._events(first)))
        while deltas := await feed.wait_for_deltas():
            await self._write(self._events(deltas))
            if feed.is_behind:  # a long replay must not hold up other requests
                await asyncio.sleep(0)
        return self._outcome()

    async def _first_deltas(self) -> list[Delta]:
        if not (deltas := await self._feed.wait_for_deltas()):
            error = self._outcome().error
            if error and not self._writer.has_sent_status:
                raise RequestError.from_failure(error)
        return deltas

    def _outcome(self) -> Outcome:
        """The job's own error is an event of its stream. Any other failure is this connection's."""
        feed = self._feed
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
        pieces = in_pieces(map(cursor.label, events) if cursor else events)
        while len(data := await self._next(pieces)) >= PIECE_BYTES:
            self._has_begun = True
            await self._writer.write(data)
            await asyncio.sleep(0)
        if cursor and not cursor.is_verified:
            if is_last:
                raise unknown_event()
            return
        self._has_begun = True
        await self._writer.write(data, is_last)

    async def _next(self, pieces: Iterator[bytes]) -> bytes:
        if (outcome := self._feed.outcome) and outcome.is_large:
            return await next_piece(self._writer.request.scope, pieces)
        return next(pieces)

    async def _interrupt(self, failure: Failure) -> None:
        if self._cursor:  # the job goes on, so this event is not one of the job's, and has no id
            await self._writer.write(self._stream.interrupt(failure), is_last=True)
        else:
            failed = Outcome(Status.FAILED, error=failure)
            await self._write(self._stream.finish(failed), is_last=True)

"""Fills a gateway's feeds, from the events in its inbox and from one shared poll of SQL.

A worker sends a job's events to the gateway that accepted it, and they may be lost. So the poll
checks those jobs once a second. It checks all other jobs that a client follows every 50 ms.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto

from radixq_gateway.jobs.feed import Feed
from radixq_gateway.jobs.relay import Relay
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker
from radixq_shared.deltas import Delta
from radixq_shared.jobs import PURGED, Failure, Status
from radixq_shared.logs import about
from radixq_shared.messages import (
    Checkpointed,
    Ended,
    Event,
    MalformedMessage,
    Progress,
    Resumed,
    Resuming,
)
from radixq_shared.store import Store, StoreUnavailable
from radixq_shared.store.jobs import checkpoints, lifecycle, progress, records
from radixq_shared.store.jobs.progress import JobProgress

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
FULL_POLL_SECONDS = 1.0
# The streams in a poll share this budget, since all of a dead gateway's clients resume at once.
DELTAS_PER_POLL = 8192
MIN_DELTAS_PER_STREAM = 32
OUTCOMES_PER_POLL = 256

WITHDRAWN = Failure(503, "unavailable", "The request was refused before it ended. Send it again.")
UNREADABLE = Failure(500, "internal_error", "The gateway could not read the job; see its log.")


class Source(Enum):
    """Where a feed's deltas come from."""

    OUTCOME = auto()  # none come, as the job is not streamed
    WORKER = auto()  # see `Relay`
    CHECKPOINTS = auto()  # so every feed of the job gets the same deltas, in the same order


@dataclass(eq=False, slots=True)
class _Subscription:
    feed: Feed
    source: Source
    is_transient: bool  # the job's content is purged soon after its end
    on_queued: Callable[[Feed], None] | None
    relay: Relay | None
    is_stale: bool = False  # SQL is known to have more than the feed
    is_reading: bool = False  # its large outcome, which the poll does not wait for
    position_at_end: int | None = None  # when a poll last found that the job had ended

    @property
    def is_attached(self) -> bool:
        """Whether the job's events come to this gateway."""
        return self.on_queued is not None

    @property
    def wants_more(self) -> bool:
        """While the reader is behind, the rest stays in SQL, unless it would be purged there."""
        is_done = self.feed.is_over or self.is_reading
        return not is_done and (self.is_transient or not self.feed.is_behind)

    def add_checkpoint(self, position: int, deltas: list[Delta]) -> None:
        """`position` counts the job's deltas before these."""
        if position <= self.feed.position:
            for delta in deltas[self.feed.position - position :]:
                self.feed.add(delta)


class Feeds:
    def __init__(self, store: Store, broker: Broker, background: Background) -> None:
        self.inbox = f"gateway-{socket.gethostname()}-{secrets.token_hex(4)}"
        self._store = store
        self._broker = broker
        self._background = background
        self._subscriptions: dict[str, list[_Subscription]] = {}  # by job
        self._poll_now = asyncio.Event()
        self._last_full_poll = time.monotonic()

    async def start(self) -> None:
        await self._broker.listen(self.inbox, self._on_message)

    @contextmanager
    def follow(
        self,
        job_id: str,
        source: Source,
        *,
        is_transient: bool = False,
        on_queued: Callable[[Feed], None] | None = None,
    ) -> Iterator[Feed]:
        """Only the request that gave a job this `inbox` passes `on_queued`. It is called about
        once a second while the job waits for a worker."""
        feed = Feed(job_id, has_deltas=source is not Source.OUTCOME)
        relay = Relay(feed) if source is Source.WORKER else None
        subscription = _Subscription(feed, source, is_transient, on_queued, relay)
        self._subscriptions.setdefault(job_id, []).append(subscription)
        try:
            yield feed
        finally:
            self._subscriptions[job_id].remove(subscription)
            if not self._subscriptions[job_id]:
                del self._subscriptions[job_id]

    def _on_message(self, body: bytes) -> None:
        try:
            events = messages.decode_events(body).events
        except MalformedMessage as error:
            log.warning("Ignoring a message: %s", error)
            return
        for event in events:
            subscriptions = self._subscriptions.get(event.job_id, ())
            for subscription in subscriptions:
                self._on_event(subscription, event)
            if isinstance(event, Resuming) and not any(each.relay for each in subscriptions):
                # Or the worker would wait for a checkpoint that nobody has.
                attempt = event.job_id, event.attempt
                self._background.spawn(self._store.write(lifecycle.detach, *attempt))

    def _on_event(self, subscription: _Subscription, event: Event) -> None:
        feed, relay = subscription.feed, subscription.relay
        reads_checkpoints = subscription.source is Source.CHECKPOINTS
        match event:
            case Progress() if relay:
                relay.on_progress(event)
            case Resuming() if relay and (deltas := relay.on_resuming(event)) is not None:
                checkpoint = event.job_id, event.attempt, deltas
                self._background.spawn(self._store.write(checkpoints.hand_over, *checkpoint))
            case Resumed() if relay:
                relay.on_resumed(event)
            case Checkpointed() if reads_checkpoints:
                if event.deltas and event.position <= feed.position and not feed.is_full:
                    subscription.add_checkpoint(event.position, event.deltas)
                else:
                    subscription.is_stale = True
            case Ended() if event.outcome and not reads_checkpoints:
                feed.end(event.outcome)
            case Ended():  # the outcome is large, or the last checkpoints may have been lost
                self._poll_soon(subscription)

    async def poll(self) -> None:
        """Wait for the next poll's time, and then bring the feeds that are due up to date."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._poll_now.wait(), POLL_SECONDS)
        self._poll_now.clear()
        if is_full_poll := time.monotonic() - self._last_full_poll >= FULL_POLL_SECONDS:
            self._last_full_poll = time.monotonic()
        due = [
            each
            for subscriptions in self._subscriptions.values()
            for each in subscriptions
            if (is_full_poll or each.is_stale or not each.is_attached) and each.wants_more
        ]
        if due:
            with suppress(StoreUnavailable):  # the gateway's slower loops report an outage
                await self._try_to_catch_up(due)

    def _poll_soon(self, subscription: _Subscription) -> None:
        subscription.is_stale = True
        self._poll_now.set()

    async def _try_to_catch_up(self, due: list[_Subscription]) -> None:
        """A job that cannot be read fails only its own feed."""
        try:
            await self._catch_up(due)
        except StoreUnavailable:
            raise
        except Exception:
            if len(due) > 1:
                for subscription in due:
                    await self._try_to_catch_up([subscription])
            else:
                _fail_as_unreadable(due[0].feed)

    async def _catch_up(self, due: list[_Subscription]) -> None:
        positions = {each: each.feed.position for each in due if each.source is Source.CHECKPOINTS}
        stale = {each for each in due if each.is_stale}
        for each in stale:
            each.is_stale = False
        wanted = [(each.feed.job_id, positions.get(each)) for each in due]
        limit = max(DELTAS_PER_POLL // max(len(positions), 1), MIN_DELTAS_PER_STREAM)
        found = await self._store.read(progress.read, wanted, limit)
        ended = []
        for each, job in zip(due, found, strict=True):
            if job is None:
                each.feed.fail(WITHDRAWN)
                continue
            each.add_checkpoint(positions.get(each, 0), job.deltas)
            if job.has_more:
                self._poll_soon(each)
            elif not job.has_ended:
                self._on_unfinished(each, job)
            elif each.relay and each not in stale and each.position_at_end != each.feed.position:
                # SQL may be ahead of the broker, so wait until a poll finds no new tokens.
                each.position_at_end = each.feed.position
            elif each.feed.is_over:
                continue
            elif job.has_large_outcome:
                each.is_reading = True
                self._background.spawn(self._read_large_outcome(each))
            else:
                ended.append(each)
        if ended:
            await self._read_outcomes(ended)

    def _on_unfinished(self, subscription: _Subscription, job: JobProgress) -> None:
        if job.status == Status.QUEUED and subscription.on_queued:
            subscription.on_queued(subscription.feed)
        elif job.worker and subscription.relay and (gap := subscription.relay.take_gap()):
            self._broker.send(job.worker, messages.encode(gap))

    async def _read_large_outcome(self, subscription: _Subscription) -> None:
        try:
            await self._read_outcomes([subscription])
        except StoreUnavailable:
            await asyncio.sleep(FULL_POLL_SECONDS)
            raise
        except Exception:
            _fail_as_unreadable(subscription.feed)
        finally:
            subscription.is_reading = False

    async def _read_outcomes(self, ended: list[_Subscription]) -> None:
        """Those that do not fit in one page are left to the next poll."""
        job_ids = list(dict.fromkeys(each.feed.job_id for each in ended))[:OUTCOMES_PER_POLL]
        page = await self._store.read(records.read_some, job_ids, records.PAGE_BYTES)
        outcomes = {job.id: job.outcome for job in page}
        for each in ended:
            if each.feed.job_id not in outcomes:
                self._poll_soon(each)
            elif outcome := outcomes[each.feed.job_id]:
                each.feed.end(outcome)
            else:
                each.feed.fail(PURGED)


def _fail_as_unreadable(feed: Feed) -> None:
    log.exception("The job could not be read", extra=about(job_id=feed.job_id))
    feed.fail(UNREADABLE)

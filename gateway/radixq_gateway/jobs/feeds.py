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

from radixq_gateway.jobs.feed import MAX_UNREAD_DELTAS, Feed
from radixq_gateway.jobs.relay import Relay
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Failure, Status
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

PURGED = Failure(410, "result_purged", "The result is no longer stored.")
WITHDRAWN = Failure(503, "unavailable", "The request was refused before it ended. Send it again.")


class Source(Enum):
    """Where a feed's deltas come from."""

    OUTCOME = auto()  # all at once, for a job that is not streamed
    WORKER = auto()  # see `Relay`
    CHECKPOINTS = auto()  # so every feed of the job gets the same deltas, in the same order


@dataclass(eq=False, slots=True)
class _Subscription:
    feed: Feed
    source: Source
    is_transient: bool  # the job's content is purged soon after its end
    on_queued: Callable[[Feed], None] | None  # set if the job's events come to this gateway
    relay: Relay | None
    is_stale: bool = False  # SQL is known to have more than the feed

    @property
    def position(self) -> int:
        return len(self.feed.transcript.deltas)

    @property
    def wants_more(self) -> bool:
        """While the reader is behind, the rest stays in SQL, unless it would be purged there."""
        return not self.feed.is_over and (self.is_transient or not self.feed.is_behind)

    def add_checkpoint(self, position: int, deltas: list[Delta]) -> None:
        """`position` counts the job's deltas before these."""
        if position <= self.position:
            for delta in deltas[self.position - position :]:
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
        feed = Feed(job_id)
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
                if event.deltas and event.position <= subscription.position and not feed.is_full:
                    subscription.add_checkpoint(event.position, event.deltas)
                else:
                    subscription.is_stale = True
            case Ended() if event.outcome and not reads_checkpoints:
                feed.end(event.outcome)
            case Ended():  # the outcome is large, or the last checkpoints may have been lost
                subscription.is_stale = True
                self._poll_now.set()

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
            if (is_full_poll or each.is_stale or not each.on_queued) and each.wants_more
        ]
        if due:
            with suppress(StoreUnavailable):  # the gateway's slower loops report an outage
                await self._catch_up(due)

    async def _catch_up(self, due: list[_Subscription]) -> None:
        asked = [(each, each.position, each.is_stale) for each in due]
        wanted = [
            (each.feed.job_id, each.position if each.source is Source.CHECKPOINTS else None)
            for each in due
        ]
        for each in due:
            each.is_stale = False
        found = await self._store.read(progress.read, wanted, MAX_UNREAD_DELTAS)
        ended: dict[str, list[Feed]] = {}
        for (subscription, position, was_stale), job in zip(asked, found, strict=True):
            subscription.add_checkpoint(position, job.deltas)
            if job.has_more:
                subscription.is_stale = True
            elif job.status:
                self._on_unfinished(subscription, job)
            # SQL may be ahead of the broker. The stored outcome must not replace tokens on the way.
            elif was_stale or not subscription.relay or subscription.relay.has_gone_quiet():
                ended.setdefault(subscription.feed.job_id, []).append(subscription.feed)
        await self._end(ended)

    def _on_unfinished(self, subscription: _Subscription, job: JobProgress) -> None:
        if job.status == Status.QUEUED and subscription.on_queued:
            subscription.on_queued(subscription.feed)
        elif job.worker and subscription.relay and (gap := subscription.relay.take_gap()):
            self._broker.send(job.worker, messages.encode(gap))

    async def _end(self, ended: dict[str, list[Feed]]) -> None:
        for job_id, feeds in ended.items():
            if all(feed.is_over for feed in feeds):
                continue
            job = await self._store.read(records.read, job_id)
            for feed in feeds:
                if job and job.outcome:
                    feed.end(job.outcome)
                else:
                    feed.fail(PURGED if job else WITHDRAWN)

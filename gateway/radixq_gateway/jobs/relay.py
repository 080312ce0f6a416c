"""A stream that cannot be resumed. Its tokens come straight from the worker, and skip SQL.

The gateway then has the only copy of them outside the worker. That copy is the checkpoint.
"""

import msgspec

from radixq_gateway.jobs.feed import Feed
from radixq_shared.deltas import Delta
from radixq_shared.messages import Progress, Resend, Resumed, Resuming

_DECODER = msgspec.json.Decoder(Delta)


class Relay:
    """Passes a delta to the feed only if its attempt is known to continue what the feed has."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._checkpoint = bytearray()  # as JSON lines, which take a sixth of the memory of objects
        self._attempt = 1
        self._in_step = True  # that attempt continues the feed's transcript
        self._has_gap = False  # it has sent a delta that the feed could not take

    def on_progress(self, event: Progress) -> None:
        if event.attempt == self._attempt and self._in_step:
            feed, delta = self._feed, event.delta
            if not feed.is_full and feed.add(delta):
                self._checkpoint += msgspec.json.encode(delta) + b"\n"
            elif not feed.transcript.is_past(delta):
                self._has_gap = True

    def on_resuming(self, event: Resuming) -> list[Delta] | None:
        """Stop listening to earlier attempts. Returns the checkpoint, if one is still wanted."""
        if event.attempt > self._attempt:
            self._attempt, self._in_step = event.attempt, False
        is_waiting = event.attempt == self._attempt and not self._in_step
        if not is_waiting or self._feed.is_over:
            return None
        return _DECODER.decode_lines(self._checkpoint)

    def on_resumed(self, event: Resumed) -> None:
        if event.attempt >= self._attempt:
            self._attempt = event.attempt
            self._in_step = event.position == self._feed.position

    def take_gap(self) -> Resend | None:
        """What to ask the worker for, once the reader is ready for it. If the answer is lost too,
        the next delta shows the gap again."""
        if not self._has_gap or self._feed.is_behind:
            return None
        self._has_gap = False
        return Resend(self._feed.job_id, self._feed.transcript.offsets)

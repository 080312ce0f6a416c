"""A client's view of its job: the events that it may be shown, in an order that makes sense."""

import asyncio

from radixq_shared.deltas import Delta, Transcript
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED, Failure, Outcome, Usage
from radixq_shared.messages import Progress, Resend, Resumed, Resuming, Work
from radixq_shared.pools import Needs

# So that a reader who has fallen behind is caught up in pieces.
MAX_DELTAS_AT_ONCE = 256
# Nothing more is kept for a reader who is this far behind. The rest is fetched again later.
MAX_UNREAD_DELTAS = 8192


class Attachment:
    """Events can be lost, and workers too. So a delta is passed on only if its attempt is known to
    continue what was passed on before. The worker or the stored outcome supplies the rest."""

    def __init__(self, job_id: str, model: str, needs: Needs, is_stored: bool = True) -> None:
        self.job_id = job_id
        self.model = model
        self.needs = needs
        self.accepted = False  # its row is committed
        self.unrecorded: Work | None = None  # the broker has it, and the row does not say so
        self.outcome: Outcome | None = None
        self._is_stored = is_stored
        self._attempt = 1
        self._in_step = True  # that attempt goes on from the transcript
        self._has_gap = False  # it has sent a delta that could not be taken
        self._transcript = Transcript()
        self._num_read = 0
        self._error: RequestError | None = None
        self._changed = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.outcome is not None or self._error is not None

    @property
    def failure(self) -> Failure | None:
        return self._error.failure if self._error else None

    @property
    def uncounted(self) -> Usage | None:
        """The tokens that have arrived here, if the job's usage may lack some of them."""
        arrived = sum(self._transcript.offsets.values())
        counted = self.outcome.usage.completion_tokens if self.outcome else 0
        return Usage(completion_tokens=arrived) if arrived > counted else None

    @property
    def wants_outcome(self) -> bool:
        """A large one stays in SQL while the reader is far behind, unless it would be purged."""
        return not self._is_stored or self._num_unread <= MAX_DELTAS_AT_ONCE

    @property
    def _num_unread(self) -> int:
        return len(self._transcript.deltas) - self._num_read

    async def next_deltas(self) -> list[Delta]:
        """What has arrived, once anything has. Empty when the job has completed."""
        arrived = self._transcript.deltas
        while self._num_read == len(arrived) and not self.is_over:
            self._changed.clear()
            await self._changed.wait()
        deltas = arrived[self._num_read : self._num_read + MAX_DELTAS_AT_ONCE]
        if not deltas and self._error:
            raise self._error
        self._num_read += len(deltas)
        return deltas

    def on_progress(self, event: Progress) -> None:
        if event.attempt != self._attempt or not self._in_step or self.is_over:
            return
        if self._num_unread < MAX_UNREAD_DELTAS and self._transcript.extend(event.delta):
            self._changed.set()
        elif not self._transcript.is_past(event.delta):
            self._has_gap = True

    def take_gap(self) -> Resend | None:
        """What to ask the worker for, once the reader is ready for it. If that is lost too, the
        next delta shows the gap again."""
        if not self._has_gap or self._num_unread > MAX_DELTAS_AT_ONCE:
            return None
        self._has_gap = False
        return Resend(self.job_id, self._transcript.offsets)

    def on_resuming(self, event: Resuming) -> list[Delta] | None:
        """Stop listening to earlier attempts. Returns the checkpoint, if one is still wanted."""
        if event.attempt > self._attempt:
            self._attempt, self._in_step = event.attempt, False
        is_waiting = event.attempt == self._attempt and not self._in_step and not self.is_over
        return list(self._transcript.deltas) if is_waiting else None

    def on_resumed(self, event: Resumed) -> None:
        if event.attempt >= self._attempt:
            self._attempt = event.attempt
            self._in_step = event.position == len(self._transcript.deltas)

    def on_outcome(self, outcome: Outcome) -> None:
        if self.is_over:
            return
        self.outcome = outcome
        if outcome.error:
            self.fail(RequestError.from_failure(outcome.error))
        elif not self._transcript.complete(outcome):
            self.fail(RequestError.from_failure(INTERRUPTED))
        self._changed.set()

    def fail(self, error: RequestError) -> None:
        self._error = error
        self._changed.set()

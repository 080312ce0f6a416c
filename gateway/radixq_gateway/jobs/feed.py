"""One request's view of a job: the deltas that its client may be shown, and then the outcome."""

import asyncio

from radixq_shared.deltas import Delta, Transcript
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED, Failure, Outcome

# A reader that has fallen behind catches up in pieces of this size.
MAX_DELTAS_AT_ONCE = 256
# A feed takes no more while its reader is this far behind. The rest is fetched again later.
MAX_UNREAD_DELTAS = 8192


class Feed:
    """Each delta continues the ones before it, and the outcome supplies any that never came."""

    def __init__(self, job_id: str) -> None:
        self.job_id = job_id
        self.transcript = Transcript()
        self.outcome: Outcome | None = None
        self.failure: Failure | None = None  # the job's error, or why this feed cannot go on
        self._num_read = 0
        self._changed = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.outcome is not None or self.failure is not None

    @property
    def is_behind(self) -> bool:
        return self._num_unread > MAX_DELTAS_AT_ONCE

    @property
    def is_full(self) -> bool:
        return self._num_unread >= MAX_UNREAD_DELTAS

    @property
    def _num_unread(self) -> int:
        return len(self.transcript.deltas) - self._num_read

    async def next_deltas(self) -> list[Delta]:
        """Wait for deltas. After the last, return none, or raise the `failure`."""
        while not self._num_unread and not self.is_over:
            self._changed.clear()
            await self._changed.wait()
        deltas = self.transcript.deltas[self._num_read : self._num_read + MAX_DELTAS_AT_ONCE]
        if not deltas and self.failure:
            raise RequestError.from_failure(self.failure)
        self._num_read += len(deltas)
        return deltas

    async def result(self) -> Outcome:
        """Wait for the job to complete, or raise the `failure`."""
        while await self.next_deltas():
            pass
        assert self.outcome
        return self.outcome

    def add(self, delta: Delta) -> bool:
        """Returns False for a delta that would leave a gap or repeat a token."""
        self._changed.set()
        return not self.is_over and self.transcript.extend(delta)

    def end(self, outcome: Outcome) -> None:
        if not self.is_over:
            self.outcome, self.failure = outcome, outcome.error
            if not outcome.error and not self.transcript.complete(outcome):
                self.failure = INTERRUPTED
            self._changed.set()

    def fail(self, failure: Failure) -> None:
        if not self.is_over:
            self.failure = failure
            self._changed.set()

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

    def __init__(self, job_id: str, *, has_deltas: bool = True) -> None:
        self.job_id = job_id
        self._has_deltas = has_deltas
        self.transcript = Transcript()
        self.position = 0  # how many deltas have been added
        self.outcome: Outcome | None = None
        self.failure: Failure | None = None  # the job's error, or why this feed cannot go on
        self._unread: list[Delta] = []
        self._changed = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self.outcome is not None or self.failure is not None

    @property
    def is_behind(self) -> bool:
        return len(self._unread) > MAX_DELTAS_AT_ONCE

    @property
    def is_full(self) -> bool:
        return len(self._unread) >= MAX_UNREAD_DELTAS

    async def wait_until_readable(self) -> None:
        while not self._unread and not self.is_over:
            self._changed.clear()
            await self._changed.wait()

    async def wait_for_deltas(self) -> list[Delta]:
        """Returns none once the feed is over and all have been read."""
        await self.wait_until_readable()
        deltas = self._unread[:MAX_DELTAS_AT_ONCE]
        del self._unread[:MAX_DELTAS_AT_ONCE]
        return deltas

    async def next_deltas(self) -> list[Delta]:
        """The same, but after the last delta it raises the `failure`, if there is one."""
        if not (deltas := await self.wait_for_deltas()) and self.failure:
            raise RequestError.from_failure(self.failure)
        return deltas

    async def result(self) -> Outcome:
        """Wait for the job to complete, or raise the `failure`."""
        while await self.next_deltas():
            pass
        assert self.outcome
        return self.outcome

    def add(self, delta: Delta) -> bool:
        """Returns False for a delta that would leave a gap or repeat a token."""
        if self.is_over or not self.transcript.extend(delta):
            return False
        self.position += 1
        self._unread.append(delta)
        self._changed.set()
        return True

    def end(self, outcome: Outcome) -> None:
        if self.is_over:
            return
        wants_rest = self._has_deltas and not outcome.error
        remainder = self.transcript.remainder(outcome) if wants_rest else []
        self.outcome = outcome
        self.failure = INTERRUPTED if remainder is None else outcome.error
        self._unread += remainder or []
        self._changed.set()

    def fail(self, failure: Failure) -> None:
        if not self.is_over:
            self.failure = failure
            self._changed.set()

"""Interrupting the requests that wait in a gateway when it stops."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure

SHUTTING_DOWN = Failure(503, "shutting_down", "The gateway is shutting down.")


class Deadline:
    """A deadline whose time is not known in advance."""

    def __init__(self) -> None:
        self.has_passed = False
        self._timeouts: set[asyncio.Timeout] = set()

    def expire(self) -> None:
        self.has_passed = True
        for timeout in self._timeouts:
            timeout.reschedule(0)

    @asynccontextmanager
    async def enforced(self) -> AsyncIterator[None]:
        """The block is cancelled at the deadline, and then raises `SHUTTING_DOWN`."""
        timeout = asyncio.timeout(0 if self.has_passed else None)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                yield
        except TimeoutError:
            if timeout.expired():
                raise RequestError.from_failure(SHUTTING_DOWN) from None
            raise
        finally:
            self._timeouts.discard(timeout)


@dataclass(frozen=True)
class Drain:
    start: Deadline = field(default_factory=Deadline)  # the gateway is told to stop
    end: Deadline = field(default_factory=Deadline)  # --drain-timeout later

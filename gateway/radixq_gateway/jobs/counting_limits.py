"""A tenant's limits on counting tokens.

A count is not stored, so it cannot be among the jobs that a key's rate limits are reckoned from.
Each gateway keeps a separate allowance in its memory instead.
"""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from radixq_gateway.auth.keyring import Caller
from radixq_shared.errors import RequestError
from radixq_shared.store.tenants.spending import WINDOW_SECONDS

MAX_RUNNING = 4  # of one tenant's counts, so that it cannot fill a worker's queue of them
MAX_OPEN = 1000


@dataclass
class _Use:
    running: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_RUNNING))
    open: int = 0
    starts: deque[float] = field(default_factory=deque)  # within the window


class CountingLimits:
    def __init__(self) -> None:
        self._uses: defaultdict[str, _Use] = defaultdict(_Use)

    @asynccontextmanager
    async def turn(self, caller: Caller) -> AsyncIterator[None]:
        use = self._uses[caller.tenant]
        if use.open >= MAX_OPEN:
            raise _refusal(f"{MAX_OPEN} token counts at once", 1)
        if limit := caller.quota.requests_per_minute:
            _spend(use.starts, limit)
        use.open += 1
        try:
            async with use.running:
                yield
        finally:
            use.open -= 1


def _spend(starts: deque[float], limit: int) -> None:
    now = time.monotonic()
    while starts and starts[0] <= now - WINDOW_SECONDS:
        starts.popleft()
    if len(starts) >= limit:
        raise _refusal(f"{limit} token counts a minute", starts[-limit] + WINDOW_SECONDS - now)
    starts.append(now)


def _refusal(limit: str, wait: float) -> RequestError:
    return RequestError(
        f"This key has reached its limit of {limit}.",
        code="rate_limit_exceeded",
        status=429,
        headers={"retry-after": str(math.ceil(wait))},
    )

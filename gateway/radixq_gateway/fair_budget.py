"""An amount, such as of memory, that tenants hold parts of at the same time."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from typing import NamedTuple


class _Waiter(NamedTuple):
    amount: int
    turn: asyncio.Event


class FairBudget:
    """A tenant may take more only if it would then hold no more than is free now.

    So each tenant leaves room for the next: one holds little more than half, and a second little
    more than half of the rest. Its own requests take turns. No amount may pass the capacity.
    """

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[_Waiter]] = {}  # those served last come last

    @asynccontextmanager
    async def holding(self, tenant: Hashable, amount: int) -> AsyncIterator[None]:
        waiter = _Waiter(amount, asyncio.Event())
        self._waiting.setdefault(tenant, deque()).append(waiter)
        try:
            self._serve()
            await waiter.turn.wait()
            yield
        finally:
            if waiter.turn.is_set():
                self._free += amount
                self._held -= Counter({tenant: amount})
            else:
                self._dequeue(tenant, waiter)
            self._serve()

    def _serve(self) -> None:
        while ready := [
            tenant
            for tenant, queue in self._waiting.items()
            if self._held[tenant] + queue[0].amount <= self._free
        ]:
            tenant = min(ready, key=self._held.__getitem__)
            self._dequeue(tenant, waiter := self._waiting[tenant][0])
            self._free -= waiter.amount
            self._held[tenant] += waiter.amount
            waiter.turn.set()

    def _dequeue(self, tenant: Hashable, waiter: _Waiter) -> None:
        queue = self._waiting.pop(tenant)
        queue.remove(waiter)
        if queue:
            self._waiting[tenant] = queue

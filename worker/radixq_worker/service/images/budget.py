"""An amount of memory that tenants share, and wait for when it is short."""

import asyncio
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

Sizes = Mapping[Hashable, int]  # bytes, by the name of what takes them


@dataclass
class _Item:
    tenant: str
    size: int
    is_in_reserve: bool
    users: int = 0


@dataclass(eq=False)
class _Waiter:
    sizes: Sizes
    granted: asyncio.Future[None] = field(default_factory=asyncio.Future)


class MemoryBudget:
    """The tenant that holds least is served next. An item that many hold at once counts once.

    A quarter is a reserve for tenants that hold nothing, so that they need not wait for a flood.
    What is larger than the rest is let through when nothing else is held there.
    """

    def __init__(self, limit: int) -> None:
        self._limits = {True: limit // 4, False: limit - limit // 4}  # by `is_in_reserve`
        self._used = {True: 0, False: 0}
        self._items: dict[Hashable, _Item] = {}
        self._held: Counter[str] = Counter()
        self._queues: dict[str, deque[_Waiter]] = {}

    @property
    def used(self) -> int:
        return sum(self._used.values())

    def __contains__(self, name: Hashable) -> bool:
        return name in self._items

    async def acquire(self, tenant: str, sizes: Sizes) -> None:
        """All of the items at once, so that two requests never wait for each other."""
        self._queues.setdefault(tenant, deque()).append(waiter := _Waiter(sizes))
        self._serve()
        try:
            await asyncio.shield(waiter.granted)
        except asyncio.CancelledError:
            if waiter.granted.done():
                self.release(sizes)
            else:
                self._dequeue(tenant, waiter)
                self._serve()
            raise

    def release(self, sizes: Sizes) -> None:
        for name in sizes:
            item = self._items[name]
            item.users -= 1
            if not item.users:
                self._count(self._items.pop(name), -item.size)
        self._serve()

    def _serve(self) -> None:
        while self._queues and self._grant(min(self._queues, key=self._held.__getitem__), False):
            pass
        for tenant in [tenant for tenant in self._queues if not self._held[tenant]]:
            self._grant(tenant, in_reserve=True)

    def _grant(self, tenant: str, in_reserve: bool) -> bool:
        """Serve the tenant's oldest waiter, if there is room."""
        waiter, used = self._queues[tenant][0], self._used[in_reserve]
        new = {name: size for name, size in waiter.sizes.items() if name not in self._items}
        cost = sum(new.values())
        if cost and used + cost > self._limits[in_reserve] and (used or in_reserve):
            return False
        for name, size in new.items():
            self._items[name] = _Item(tenant, size, in_reserve)
            self._count(self._items[name], size)
        for name in waiter.sizes:
            self._items[name].users += 1
        self._dequeue(tenant, waiter)
        waiter.granted.set_result(None)
        return True

    def _dequeue(self, tenant: str, waiter: _Waiter) -> None:
        queue = self._queues.pop(tenant)
        queue.remove(waiter)
        if queue:
            self._queues[tenant] = queue  # of those that hold as much, it is now the last

    def _count(self, item: _Item, change: int) -> None:
        self._used[item.is_in_reserve] += change
        self._held[item.tenant] += change
        if not self._held[item.tenant]:
            del self._held[item.tenant]

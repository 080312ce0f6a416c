"""Moving waiting jobs between a model's pools. Every gateway runs it.

The workers of one pool share a queue, so they balance themselves. A job moves to another pool if
its pool has no worker left, or if the job keeps waiting while the other pool has free slots.
"""

import asyncio
import logging
from collections import Counter

from radixq_gateway.fleet.directory import Fleet
from radixq_shared.broker import Broker, Route
from radixq_shared.enqueue import enqueue
from radixq_shared.logs import about
from radixq_shared.messages import Work
from radixq_shared.pools import PoolStatus, ServedModel, choose_pool
from radixq_shared.store import Store
from radixq_shared.store.jobs import provisional, routing
from radixq_shared.store.jobs.routing import Waiting

log = logging.getLogger(__name__)

REBALANCE_SECONDS = 0.5
# A job that has waited for less than this is probably on its way to a worker.
PATIENCE_SECONDS = 0.5
MAX_MOVED = 1000  # in one statement
MAX_PLACED = 200  # in one transaction


class Rebalancer:
    def __init__(self, store: Store, broker: Broker, fleet: Fleet) -> None:
        self._store = store
        self._broker = broker
        self._fleet = fleet

    async def run(self) -> None:
        if not self._broker.ready:
            return
        groups = await self._store.read(routing.waiting)
        if not any(self._has_other_pools(group) for group in groups):
            return
        await self._fleet.refresh()  # a job must not leave a pool that has only just started
        queued: Counter[str | None] = Counter()
        for group in groups:
            queued[group.pool] += group.count
        for group in groups:
            if not ((model := self._fleet.known(group.model)) and model.is_live):
                continue
            if group.is_provisional:
                placed = await self._store.write(provisional.place_queued, model, MAX_PLACED)
                await self._publish(placed)
            elif move := _plan(group, model, queued):
                target, count = move
                queued[target.pool.name] += count
                await self._move(group, target.pool.name, min(count, MAX_MOVED))

    def _has_other_pools(self, group: Waiting) -> bool:
        model = self._fleet.known(group.model)
        return bool(model and any(p.is_live and p.pool.name != group.pool for p in model.pools))

    async def _move(self, group: Waiting, pool: str, count: int) -> None:
        moved = await self._store.write(routing.move, group, pool, count)
        for _, work in moved:
            log.info("Moved to another pool", extra=about(job_id=work.job_id, pool=pool))
        await self._publish(moved)

    async def _publish(self, messages: list[tuple[Route, Work]]) -> None:
        await asyncio.gather(*(enqueue(self._store, self._broker, *each) for each in messages))


def _plan(
    group: Waiting, model: ServedModel, queued: Counter[str | None]
) -> tuple[PoolStatus, int] | None:
    """Where some of the group's jobs should go, and how many."""
    own = model.status_of(group.pool)
    if own is None or not own.is_live:
        targets = model.best_for(group.needs)
        return (choose_pool(targets), group.count) if targets else None
    if group.seconds < PATIENCE_SECONDS:
        return None
    for other in model.live(group.needs):
        free = sum(worker.slots - worker.running for worker in other.workers)
        is_alike = other.pool.sampling_defaults == own.pool.sampling_defaults
        if is_alike and free > 0 and not queued[other.pool.name]:
            return other, min(2 * free, group.count)  # so that each slot has its next job waiting
    return None

"""Handing out the tasks that SQL says are due, and running one under its lease."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self

from radixq_gateway.dialect import Dialects, TaskStep
from radixq_gateway.outbound import Outbound
from radixq_gateway.tasks import retention, webhook_delivery
from radixq_shared.background import Background
from radixq_shared.presence import present
from radixq_shared.settings import RequestLimits, TaskSettings
from radixq_shared.store import Store, StoreUnavailable, task_schedule
from radixq_shared.store.jobs import purging
from radixq_shared.store.processes import ProcessRole
from radixq_shared.store.sql.disk.watch import CHECK_SECONDS
from radixq_shared.store.task_schedule import LEASE_SECONDS, Lease, TaskKind

POLL_SECONDS = 0.1
# How many run at once in a whole fleet, and for one tenant's batches or one webhook endpoint.
CONCURRENCY = {TaskKind.BATCH: (8, 2), TaskKind.WEBHOOK: (512, 8)}
# Of those places, these are kept for endpoints that have none, which others that hang cannot take.
SPARE_PLACES = {TaskKind.WEBHOOK: 256}
# A task with more to do goes on for this long before it lets others have a turn.
TURN_SECONDS = 2.0


class TaskRunner:
    def __init__(self, store: Store, tasks: dict[TaskKind, TaskStep]) -> None:
        self._store = store
        self._tasks = tasks

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: TaskSettings, limits: RequestLimits, store: Store, dialects: Dialects
    ) -> AsyncIterator[Self]:
        outbound, days, events = (
            Outbound.within(limits),
            settings.retention_days,
            dialects.end_events,
        )
        tasks: dict[TaskKind, TaskStep] = {
            TaskKind.ANNOUNCEMENTS: lambda _: webhook_delivery.announce_ended_jobs(store, events),
            TaskKind.WEBHOOK: partial(webhook_delivery.deliver, store, outbound),
            TaskKind.RETENTION: lambda _: retention.remove_some(store, days, events),
        }
        async with AsyncExitStack() as stack:
            stack.push_async_callback(outbound.close)
            for dialect in dialects:
                for kind, open_task in dialect.tasks.items():
                    tasks[kind] = await stack.enter_async_context(
                        open_task(store, limits, dialects)
                    )
            for kind in (TaskKind.ANNOUNCEMENTS, TaskKind.RETENTION):
                await store.write(task_schedule.add, kind)
            await store.write(purging.revisit_batches)
            yield cls(store, tasks)

    @asynccontextmanager
    async def handing_out(
        self, start: Callable[[Lease], Coroutine[Any, Any, None]]
    ) -> AsyncIterator[None]:
        """Pass each task to `start` when it is due."""
        background = Background()

        async def poll() -> None:
            with suppress(StoreUnavailable):  # or an outage would fill the log
                for kind in await self._store.read(task_schedule.due_kinds):
                    places = *CONCURRENCY.get(kind, (1, 1)), SPARE_PLACES.get(kind, 0)
                    for lease in await self._store.write(task_schedule.lease_due, kind, *places):
                        background.spawn(start(lease))

        background.repeat(poll, every=POLL_SECONDS)
        background.repeat(self._store.check_disk, every=CHECK_SECONDS)
        try:
            async with present(self._store, ProcessRole.TASKS):
                yield
        finally:
            await background.close()

    async def run(self, lease: Lease) -> None:
        """If it fails, or its process dies, the lease runs out and it is handed out again."""
        renew = partial(self._renew, lease)
        if not await renew():
            return  # it waited so long that it has been handed out again
        renewals, task = Background(), self._tasks[TaskKind(lease.kind)]
        renewals.repeat(renew, every=LEASE_SECONDS / 4)
        try:
            turn_ends = time.monotonic() + TURN_SECONDS
            while (delay := await task(lease.subject)) == 0 and time.monotonic() < turn_ends:
                pass
        finally:
            await renewals.close()
        await self._store.write(task_schedule.release, lease, delay)

    async def _renew(self, lease: Lease) -> bool:
        return await self._store.write(task_schedule.renew, lease)

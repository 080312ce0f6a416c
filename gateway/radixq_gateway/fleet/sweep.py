"""Expires overdue jobs, erases content, and requeues lost jobs. Every gateway runs this loop."""

import asyncio
import logging
import math
import time

from radixq_gateway.observability.metrics import GatewayMetrics
from radixq_shared.broker import Broker, Route
from radixq_shared.enqueue import enqueue
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Status
from radixq_shared.logs import about
from radixq_shared.messages import Work
from radixq_shared.store import Store, StoreUnavailable, workers
from radixq_shared.store.batch import files
from radixq_shared.store.jobs import images, purging, recovery

log = logging.getLogger(__name__)

SWEEP_SECONDS = 2.0
# How long a publish or a claim may be under way before it counts as lost.
DISPATCH_GRACE_SECONDS = 10.0
# How long a gateway has to deliver a `store: false` result before anyone may purge it.
DELIVERY_GRACE_SECONDS = 30.0


class Sweep:
    def __init__(
        self,
        store: Store,
        broker: Broker,
        metrics: GatewayMetrics,
        grace: float = DISPATCH_GRACE_SECONDS,
    ) -> None:
        self._store = store
        self._broker = broker
        self._metrics = metrics
        self._grace = grace
        self._last_outage = -math.inf

    async def run(self) -> None:
        store = self._store
        try:
            for job_id in await store.write(recovery.expire_overdue):
                self._metrics.expired.inc()
                log.warning("Ended", extra=about(job_id=job_id, status=Status.EXPIRED))
            await self._erase()
            for job_id in await store.write(recovery.end_cancelled):
                log.info("Ended", extra=about(job_id=job_id, status=Status.CANCELLED))
            await store.write(recovery.forget_old_workers)
            # After an outage every heartbeat is stale, and the workers need a moment to be heard.
            if self._broker.ready and time.monotonic() - self._last_outage >= self._grace:
                await self._redispatch()
        except StoreUnavailable:
            self._last_outage = time.monotonic()
            raise

    async def _erase(self) -> None:
        """Not a background task, so that content is erased on time even if no tasks are running."""
        store = self._store
        while await store.write(purging.purge_undelivered, DELIVERY_GRACE_SECONDS) == purging.SLICE:
            pass
        while await store.write(images.release_loose) == images.SLICE:
            pass
        while await store.write(files.erase_one_expired, None):
            pass

    async def _redispatch(self) -> None:
        store, broker = self._store, self._broker
        waiting = await store.read(recovery.routes_with_waiting_jobs, self._grace)
        empty_queues = [route for route in waiting if not await broker.backlog(route)]
        stranded = await store.write(recovery.redispatch_stranded, self._grace, empty_queues)
        self._metrics.requeued.inc(len(stranded))
        await _republish(store, broker, stranded)


async def refill(store: Store, broker: Broker) -> None:
    """Queue every unfinished job again. An in-memory broker is empty after each restart."""
    # A recent heartbeat may be from before the restart. A newer one means that a fleet is running.
    if heard := await store.read(workers.latest_heartbeat):
        await asyncio.sleep(2 * workers.HEARTBEAT_SECONDS)
        if await store.read(workers.latest_heartbeat) not in (heard, None):
            raise CommandError(
                "Other workers are using this database. Give their --broker to join them, or "
                "another --data-dir or --database."
            )
    await _republish(store, broker, await store.write(recovery.restart_alone))


async def _republish(store: Store, broker: Broker, stranded: list[tuple[Route, Work]]) -> None:
    for _, work in stranded:
        log.info("Requeued, as its worker or message was lost", extra=about(job_id=work.job_id))
    await asyncio.gather(*(enqueue(store, broker, route, work) for route, work in stranded))

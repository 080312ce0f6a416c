"""The loop that picks up what the ordinary path dropped. Every gateway runs it."""

import asyncio
import logging

from radixq_shared.broker import Broker
from radixq_shared.handoff import enqueue
from radixq_shared.messages import Work
from radixq_shared.store import Store, recovery

log = logging.getLogger(__name__)

SWEEP_SECONDS = 2.0
# How long a publish or a claim may be under way before it counts as lost.
DISPATCH_GRACE_SECONDS = 10.0
# How long a gateway has to deliver a `store: false` result before anyone may purge it.
DELIVERY_GRACE_SECONDS = 30.0


async def sweep(store: Store, broker: Broker, grace: float = DISPATCH_GRACE_SECONDS) -> None:
    if expired := await store.write(recovery.expire_overdue):
        log.warning("%d jobs passed their deadline", expired)
    await store.write(recovery.purge_undelivered, DELIVERY_GRACE_SECONDS)
    await store.write(recovery.forget_old_workers)
    if not broker.ready:
        return
    waiting = await store.read(recovery.models_with_waiting_jobs, grace)
    empty_queues = [model for model in waiting if not await broker.backlog(model)]
    await _republish(
        store, broker, await store.write(recovery.redispatch_stranded, grace, empty_queues)
    )


async def refill(store: Store, broker: Broker) -> None:
    """Queue every unfinished job again, for a broker that lost its memory with the last process."""
    await _republish(store, broker, await store.write(recovery.restart_alone))


async def _republish(store: Store, broker: Broker, stranded: list[tuple[str, Work]]) -> None:
    if stranded:
        log.info("Queueing %d unfinished jobs again", len(stranded))
        await asyncio.gather(*(enqueue(store, broker, model, work) for model, work in stranded))

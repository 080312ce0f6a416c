"""What every role's readiness probe asks: whether it can reach the database and the broker."""

import asyncio

from radixq_shared.broker import Broker
from radixq_shared.store import Store, StoreUnavailable, workers

PATIENCE_SECONDS = 2


async def check_backends(store: Store, broker: Broker) -> dict[str, bool]:
    try:
        await asyncio.wait_for(store.read(workers.fleet_id), PATIENCE_SECONDS)
    except (StoreUnavailable, TimeoutError):
        return {"store": False, "broker": broker.ready}
    return {"store": True, "broker": broker.ready}

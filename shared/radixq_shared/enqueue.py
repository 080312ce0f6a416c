"""Handing a committed job to the broker."""

from radixq_shared import messages
from radixq_shared.broker import Broker, Route
from radixq_shared.messages import Work
from radixq_shared.store import Store
from radixq_shared.store.jobs import lifecycle


async def enqueue(
    store: Store, broker: Broker, route: Route, work: Work, worker: str | None = None
) -> None:
    """Publish, then record the confirmation. If either fails, the sweep publishes again."""
    await broker.publish(route, messages.encode(work), worker)
    await store.write(lifecycle.confirm, work)

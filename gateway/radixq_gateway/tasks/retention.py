"""Removing what has grown old."""

from radixq_shared.store import Store
from radixq_shared.store.batch import files
from radixq_shared.store.conversations import conversations
from radixq_shared.store.jobs import purging
from radixq_shared.store.tenants.webhooks import EndEvents

IDLE_SECONDS = 5.0


async def remove_some(store: Store, days: float | None, events: EndEvents) -> float:
    """Files that have expired go in any case. Images go with the last job that refers to them."""
    age = days and days * 86_400
    purged = 0
    if age:
        purged += await store.write(purging.purge_older_than, age, events)
        purged += await store.write(purging.purge_batches, age)
        purged += await store.write(conversations.erase_older_than, age)
    purged += await store.write(purging.purge_remaining_line_results)
    erased = await store.write(files.erase_one_expired, age)
    return 0 if purged or erased else min(IDLE_SECONDS, age or IDLE_SECONDS)

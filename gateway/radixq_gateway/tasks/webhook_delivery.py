"""The tasks that schedule and deliver webhook events."""

import json
import logging

from radixq_gateway.outbound import Outbound, Unreachable
from radixq_gateway.tasks.webhook_sender import post_event
from radixq_shared.logs import about
from radixq_shared.store import Store
from radixq_shared.store.tenants import webhooks
from radixq_shared.store.tenants.webhooks import EndEvents

log = logging.getLogger(__name__)

JOBS_AT_ONCE = 100
IDLE_SECONDS = 1.0
# The pause doubles from a second up to an hour, and the attempts last for about three days.
MAX_PAUSE_SECONDS = 3600
MAX_FAILURES = 84


async def announce_ended_jobs(store: Store, events: EndEvents) -> float:
    has_more = await store.write(webhooks.announce_ended_jobs, JOBS_AT_ONCE, events)
    return 0 if has_more else IDLE_SECONDS


async def deliver(store: Store, outbound: Outbound, delivery_id: str) -> float | None:
    if delivery := await store.read(webhooks.read_delivery, delivery_id):
        try:
            if delivery.is_team_stopped:
                raise Unreachable("its team is suspended, or has no key that works")
            status = await post_event(outbound, delivery.endpoint, delivery.id, delivery.event)
            if not 200 <= status < 300:
                raise Unreachable(f"it answered {status}")
        except Unreachable as error:
            log.warning("A webhook failed: %s", error, extra=_about(delivery))
            if delivery.failures + 1 < MAX_FAILURES:
                await store.write(webhooks.count_failure, delivery.id)
                return min(2.0**delivery.failures, MAX_PAUSE_SECONDS)
        else:
            log.info("Sent a webhook", extra=_about(delivery))
    await store.write(webhooks.remove_delivery, delivery_id)
    return None


def _about(delivery: webhooks.Delivery) -> dict[str, object]:
    event = json.loads(delivery.event)
    subject = {"batch_id" if event["type"].startswith("batch.") else "job_id": event["data"]["id"]}
    return about(
        **subject, event=event["type"], webhook_id=delivery.id, endpoint_id=delivery.endpoint.id
    )

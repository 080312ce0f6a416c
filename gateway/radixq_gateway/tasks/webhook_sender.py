"""Sending an event, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import time

from radixq_gateway.outbound import Outbound, Unreachable
from radixq_shared.store.tenants.webhooks import Endpoint

TIMEOUT_SECONDS = 10


async def post_event(outbound: Outbound, endpoint: Endpoint, delivery_id: str, event: str) -> int:
    """Return the endpoint's status, or raise `Unreachable`. Its body is never read."""
    timestamp = str(int(time.time()))
    signed = f"{delivery_id}.{timestamp}.{event}".encode()
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(_signature(secret, signed) for secret in endpoint.secrets),
    }
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            outbound.request(
                "POST", endpoint.subscription.url, headers, event.encode()
            ) as response,
        ):
            return response.status_code
    except TimeoutError:
        raise Unreachable(f"it did not answer within {TIMEOUT_SECONDS} s") from None


def _signature(secret: str, signed: bytes) -> str:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()

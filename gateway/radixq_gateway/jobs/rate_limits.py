"""A key's limits, and the `x-ratelimit-*` headers that report them."""

from math import ceil

from radixq_shared.errors import RequestError
from radixq_shared.store.tenants.spending import Spending
from radixq_shared.store.tenants.tenants import Quota


def refusal(quota: Quota, spent: Spending) -> RequestError | None:
    """A request may take its key past the token limit, or a large one could never run."""
    for what, limit, used, wait in (
        (
            "requests a minute",
            quota.requests_per_minute,
            spent.requests.amount,
            spent.requests.falls_in,
        ),
        ("tokens a minute", quota.tokens_per_minute, spent.tokens.amount, spent.tokens.falls_in),
        ("jobs in flight", quota.max_in_flight, spent.in_flight, 0),
    ):
        if limit is not None and used >= limit:
            return RequestError(
                f"This key has reached its limit of {limit} {what}.",
                code="rate_limit_exceeded",
                status=429,
                headers=headers(quota, spent) | {"retry-after": str(max(ceil(wait), 1))},
            )
    return None


def headers(quota: Quota, spent: Spending) -> dict[str, str]:
    found = {}
    for unit, limit, used in (
        ("requests", quota.requests_per_minute, spent.requests),
        ("tokens", quota.tokens_per_minute, spent.tokens),
    ):
        if limit is not None:
            found[f"x-ratelimit-limit-{unit}"] = str(limit)
            found[f"x-ratelimit-remaining-{unit}"] = str(max(limit - used.amount, 0))
            found[f"x-ratelimit-reset-{unit}"] = f"{ceil(used.resets_in)}s"
    return found

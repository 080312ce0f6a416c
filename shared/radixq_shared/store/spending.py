"""What a key has used lately. It is counted from the jobs, so all gateways agree on it."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from radixq_shared.store.clock import now
from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, api_keys, jobs

WINDOW_SECONDS = 60


@dataclass(frozen=True)
class Spending:
    """Of the last minute's jobs, batches apart. One that has not ended counts by its estimate."""

    requests: int
    tokens: int
    in_flight: int
    oldest_leaves_in: float  # seconds
    newest_leaves_in: float

    def plus(self, tokens: int) -> "Spending":
        """With one more job, accepted now."""
        counts = (self.requests + 1, self.tokens + tokens, self.in_flight + 1)
        return Spending(*counts, self.oldest_leaves_in or WINDOW_SECONDS, WINDOW_SECONDS)


def lock_and_count(connection: Connection, key_name: str, tenant: str) -> Spending:
    """No other transaction can count this key's jobs until this one has added its own."""
    connection.execute(select(api_keys.c.name).where(api_keys.c.name == key_name).with_for_update())
    ours, window_start = jobs.c.tenant == tenant, now(-WINDOW_SECONDS)
    tokens = func.coalesce(jobs.c.prompt_tokens + jobs.c.completion_tokens, jobs.c.estimated_tokens)
    requests, total, oldest, newest, start = connection.execute(
        select(func.count(), func.sum(tokens))
        .add_columns(func.min(jobs.c.created_at), func.max(jobs.c.created_at), window_start)
        .where(DIRECT, ours, jobs.c.created_at > window_start)
    ).one()
    in_flight = sum(
        connection.execute(select(func.count()).where(state, DIRECT, ours)).scalar_one()
        for state in (ACTIVE, HELD)
    )
    waits = [((moment or start) - start).total_seconds() for moment in (oldest, newest)]
    return Spending(requests, int(total or 0), in_flight, *waits)

"""What a key has used lately. It is counted from the jobs, so all gateways agree on it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from radixq_shared.store.clock import now
from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, LISTED, SPENT, api_keys, jobs

WINDOW_SECONDS = 60


@dataclass(frozen=True)
class Use:
    """An amount in the window, and the seconds until the first and the last of it leave."""

    amount: int
    falls_in: float
    resets_in: float

    def plus(self, amount: int) -> "Use":
        return Use(self.amount + amount, self.falls_in, WINDOW_SECONDS)


@dataclass(frozen=True)
class Spending:
    """Batches do not count."""

    requests: Use  # accepted in the last minute
    tokens: Use  # of jobs that ended in the last minute, and estimates of those that have not
    in_flight: int

    def plus(self, tokens: int) -> "Spending":
        """With one more job, accepted now."""
        return Spending(self.requests.plus(1), self.tokens.plus(tokens), self.in_flight + 1)


def lock_and_count(connection: Connection, key_name: str, tenant: str) -> Spending:
    """No other transaction can count this key's jobs until this one has added its own."""
    locked = select(now(-WINDOW_SECONDS)).where(api_keys.c.name == key_name).select_from(api_keys)
    start: datetime = connection.execute(locked.with_for_update()).scalar_one()

    def use(amount: int | None, *moments: datetime | None) -> Use:
        return Use(int(amount or 0), *(((m or start) - start).total_seconds() for m in moments))

    created, finished, ours = jobs.c.created_at, jobs.c.finished_at, jobs.c.tenant == tenant
    accepted = select(func.count(), func.min(created), func.max(created))
    requests = use(*connection.execute(accepted.where(LISTED, ours, created > start)).one())
    total = func.sum(jobs.c.prompt_tokens + jobs.c.completion_tokens)
    ended = select(total, func.min(finished), func.max(finished))
    ended = ended.where(SPENT, jobs.c.key_name == key_name, finished > start)
    tokens, in_flight = use(*connection.execute(ended).one()), 0
    for state in (ACTIVE, HELD):
        under_way = select(func.count(), func.sum(jobs.c.estimated_tokens))
        count, estimate = connection.execute(under_way.where(state, DIRECT, ours)).one()
        if count:
            tokens, in_flight = tokens.plus(int(estimate)), in_flight + count
    return Spending(requests, tokens, in_flight)

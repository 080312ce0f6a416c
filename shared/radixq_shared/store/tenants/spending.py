"""What a tenant has used lately. It is counted from the jobs, so all gateways agree on it.

Direct requests come first. They count against what the tenant's batches may release, but a batch's
lines never count against a direct request.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, or_, select

from radixq_shared.store.schema import ACTIVE, DIRECT, HELD, LISTED, SPENT, api_keys, jobs
from radixq_shared.store.schema.tenant_tables import RELEASED_LINE, tenants
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants.tenants import QUOTA_COLUMNS, Quota

WINDOW_SECONDS = 60

_TOKENS_USED = func.sum(jobs.c.prompt_tokens + jobs.c.completion_tokens)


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
    """Of direct requests."""

    requests: Use  # accepted in the last minute
    tokens: Use  # of jobs that ended in the last minute, and estimates of those that have not
    in_flight: int

    def plus(self, tokens: int) -> "Spending":
        """With one more job, accepted now."""
        return Spending(self.requests.plus(1), self.tokens.plus(tokens), self.in_flight + 1)


@dataclass(frozen=True)
class Allowance:
    """How much more a tenant's batches may release now. None is no limit."""

    lines: int | None
    tokens: int | None

    def affordable(self, estimates: Sequence[int]) -> int:
        """How many of the next lines may go, given the estimated tokens of each.

        The last one may pass the token limit, or a large line could never run.
        """
        count = tokens = 0
        for estimate in estimates[: self.lines]:
            if self.tokens is not None and tokens >= self.tokens:
                break
            count, tokens = count + 1, tokens + estimate
        return count


def lock_and_count(connection: Connection, tenant: str) -> Spending:
    """No other transaction can count this tenant's jobs until this one has added its own."""
    _lock_if_limited(connection, tenant)
    return read(connection, tenant)


def read(connection: Connection, tenant: str) -> Spending:
    """With no lock, so it is enough to refuse a request, but not to accept one."""
    return _direct_spending(connection, tenant, _window_start(connection))


def batch_allowance(connection: Connection, tenant: str) -> Allowance | None:
    """None if the tenant has no limits. Otherwise it stays locked while lines are released."""
    if not (quota := _lock_if_limited(connection, tenant)):
        return None
    start = _window_start(connection)
    direct = _direct_spending(connection, tenant, start)

    # A line that was released within the window is either unfinished, or finished within it.
    lines = select(func.count().filter(jobs.c.dispatched_at > start))
    lines = lines.where(RELEASED_LINE, jobs.c.tenant == tenant)
    unfinished = lines.add_columns(func.count(), func.sum(jobs.c.estimated_tokens))
    recent_unfinished, in_flight, estimated = connection.execute(
        unfinished.where(jobs.c.finished_at.is_(None))
    ).one()
    recent_finished, used = connection.execute(
        lines.add_columns(_TOKENS_USED).where(jobs.c.finished_at > start)
    ).one()

    requests = direct.requests.amount + recent_unfinished + recent_finished
    tokens = direct.tokens.amount + int(estimated or 0) + int(used or 0)
    by_rate = _remaining(quota.requests_per_minute, requests)
    by_concurrency = _remaining(quota.max_in_flight, direct.in_flight + in_flight)
    return Allowance(
        lines=min((room for room in (by_rate, by_concurrency) if room is not None), default=None),
        tokens=_remaining(quota.tokens_per_minute, tokens),
    )


def _remaining(limit: int | None, used: int) -> int | None:
    return None if limit is None else max(limit - used, 0)


def _lock_if_limited(connection: Connection, tenant: str) -> Quota | None:
    is_limited = or_(*(column.is_not(None) for column in QUOTA_COLUMNS))
    query = select(*QUOTA_COLUMNS).where(tenants.c.id == tenant, is_limited)
    row = connection.execute(query.with_for_update()).one_or_none()
    return Quota(*row) if row else None


def _window_start(connection: Connection) -> datetime:
    return connection.execute(select(now(-WINDOW_SECONDS))).scalar_one()


def _direct_spending(connection: Connection, tenant: str, start: datetime) -> Spending:
    def use(amount: int | None, *moments: datetime | None) -> Use:
        return Use(int(amount or 0), *(((m or start) - start).total_seconds() for m in moments))

    created, finished, ours = jobs.c.created_at, jobs.c.finished_at, jobs.c.tenant == tenant
    accepted = select(func.count(), func.min(created), func.max(created))
    requests = use(*connection.execute(accepted.where(LISTED, ours, created > start)).one())
    # The index of ended jobs is by key name, and another tenant may have had that name before.
    our_keys = jobs.c.key_name.in_(select(api_keys.c.name).where(api_keys.c.tenant == tenant))
    ended = select(_TOKENS_USED, func.min(finished), func.max(finished))
    ended = ended.where(SPENT, our_keys, ours, finished > start)
    tokens, in_flight = use(*connection.execute(ended).one()), 0
    for state in (ACTIVE, HELD):
        under_way = select(func.count(), func.sum(jobs.c.estimated_tokens))
        count, estimate = connection.execute(under_way.where(state, DIRECT, ours)).one()
        if count:
            tokens, in_flight = tokens.plus(int(estimate)), in_flight + count
    return Spending(requests, tokens, in_flight)

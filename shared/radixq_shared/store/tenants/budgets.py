"""Monthly budgets. A job is charged to the month in which it ends.

A job may go to a queue only while the budget is more than the team has spent and could spend on
its queued and running jobs. Otherwise it is held until those have ended, and it fails if they use
the budget up. The team's row is locked for that decision, so it holds across gateways, and only the
last job that was let through can pass the budget.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, update

from radixq_shared.store.jobs.costs import COST, MAX_COST, UNIT
from radixq_shared.store.schema import ACTIVE, CHARGED, jobs
from radixq_shared.store.schema.tenant_tables import tenants
from radixq_shared.store.sql.clock import Timestamp, month_start, now

# A job that ended this long ago has been committed, with all of its tokens. It can then join the
# team's tally, so that no check reads more than the latest jobs.
SETTLED_SECONDS = 30
TALLY_EVERY = timedelta(seconds=5)


@dataclass
class Balance:
    """In `costs.UNIT`."""

    budget: int
    spent: int
    reserved: int  # the most that the queued and running jobs can cost

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.budget

    def reserve(self, max_cost: int) -> bool:
        """Say whether a job may be queued now, and count it if so."""
        if has_room := not max_cost or self.spent + self.reserved < self.budget:
            self.reserved += max_cost
        return has_room


_TEAM = select(
    *tenants.c["monthly_budget", "tally", "tallied_until"],
    month_start().label("month_start"),
    now(-SETTLED_SECONDS).label("settled_until"),
).where(tenants.c.id == bindparam("tenant"), tenants.c.monthly_budget.is_not(None))
_LOCKED_TEAM = _TEAM.with_for_update()
_OURS = jobs.c.tenant == bindparam("tenant")
# One statement, so that a job which ends meanwhile is in one sum or the other.
_SUMS = select(
    func.sum(COST).filter(jobs.c.finished_at < bindparam("until", type_=Timestamp)),
    func.sum(COST),
    select(func.sum(MAX_COST)).where(ACTIVE, _OURS).correlate(None).scalar_subquery(),
).where(CHARGED, _OURS, jobs.c.finished_at >= bindparam("since", type_=Timestamp))


def lock(connection: Connection, tenant: str) -> Balance | None:
    """None if the team has no budget. Otherwise no other transaction can queue its jobs."""
    if not (team := connection.execute(_LOCKED_TEAM, {"tenant": tenant}).one_or_none()):
        return None
    balance, settled = _count(connection, tenant, team)
    if team.settled_until > _tally_of(team)[1] + TALLY_EVERY:
        tally = {"tally": str(settled), "tallied_until": team.settled_until}
        connection.execute(update(tenants).filter_by(id=tenant).values(tally))
    return balance


def read(connection: Connection, tenant: str) -> Balance | None:
    """With no lock, so it is enough to refuse a request, but not to accept one."""
    team = connection.execute(_TEAM, {"tenant": tenant}).one_or_none()
    return _count(connection, tenant, team)[0] if team else None


def is_spent(connection: Connection, tenant: str) -> bool:
    balance = read(connection, tenant)
    return balance is not None and balance.is_spent


def spent_this_month(connection: Connection, tenant: str) -> Decimal | None:
    """In the currency. None if the team has no budget, since nothing then keeps a tally."""
    balance = read(connection, tenant)
    return (balance.spent * UNIT).normalize() if balance else None


def count_again(connection: Connection, job_id: str) -> None:
    """Drop the tally of a job's team, because the job's cost is about to change."""
    tenant = select(jobs.c.tenant).where(jobs.c.id == job_id).scalar_subquery()
    connection.execute(update(tenants).where(tenants.c.id == tenant).values(tallied_until=None))


def _count(connection: Connection, tenant: str, team: Row[*tuple[Any, ...]]) -> tuple[Balance, int]:
    """The balance, and how much of what was spent is settled."""
    tally, since = _tally_of(team)
    values = {"tenant": tenant, "since": since, "until": team.settled_until}
    settled, spent, reserved = (int(each or 0) for each in connection.execute(_SUMS, values).one())
    return Balance(int(team.monthly_budget / UNIT), tally + spent, reserved), tally + settled


def _tally_of(team: Row[*tuple[Any, ...]]) -> tuple[int, datetime]:
    """What the jobs cost that ended in this month before a time, and that time."""
    if team.tallied_until and team.tallied_until > team.month_start:
        return int(team.tally), team.tallied_until
    return 0, team.month_start

"""Teams, which are tenants as admins know them: by name."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, or_, select

from radixq_shared.errors import RequestError
from radixq_shared.store.schema.tenant_tables import api_keys, tenants
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants.tenants import QUOTA_COLUMNS, Quota


@dataclass(frozen=True)
class Team:
    id: str  # the `tenant` of all that it owns
    name: str
    is_implicit: bool  # it was made for a key that was given no team
    quota: Quota
    max_stored_bytes: int | None
    models: frozenset[str] | None  # None is every model
    monthly_budget: Decimal | None
    suspended_at: datetime | None


# An older release's command gives a new key's tenant no name.
_NAME = func.coalesce(tenants.c.team, tenants.c.id)
COLUMNS = (
    tenants.c.id,
    _NAME.label("team"),
    tenants.c.suspended_at.label("team_suspended_at"),
    *tenants.c["is_implicit", "max_stored_bytes", "models", "monthly_budget"],
    *QUOTA_COLUMNS,
)
_ITS_KEYS = exists().where(api_keys.c.tenant == tenants.c.id)
_TEAMS = select(*COLUMNS).where(tenants.c.team.is_not(None) | _ITS_KEYS)
_HAS_LIVE_KEY = _ITS_KEYS.where(
    api_keys.c.revoked_at.is_(None),
    api_keys.c.suspended_at.is_(None),
    or_(api_keys.c.expires_at.is_(None), api_keys.c.expires_at > now()),
)
# Callers without a stored key have tenants too, and those are never stopped.
_IS_STOPPED = tenants.c.suspended_at.is_not(None) | (_ITS_KEYS & ~_HAS_LIVE_KEY)


def read_all(connection: Connection) -> list[Team]:
    return [from_row(row) for row in connection.execute(_TEAMS.order_by(_NAME))]


def read(connection: Connection, name: str) -> Team | None:
    if not name.isprintable():  # PostgreSQL would refuse a NUL
        return None
    row = connection.execute(_TEAMS.where(_NAME == name)).one_or_none()  # noqa: SIM300
    return from_row(row) if row else None


def find(connection: Connection, name: str) -> Team:
    if team := read(connection, name):
        return team
    raise RequestError(f"There is no team {name[:100]!r}.", code="not_found", status=404)


def of_tenant(connection: Connection, tenant: str) -> Team | None:
    row = connection.execute(_TEAMS.where(tenants.c.id == tenant)).one_or_none()
    return from_row(row) if row else None


def is_stopped(tenant: ColumnElement[str] | str) -> ColumnElement[bool]:
    """Whether it is suspended or has no key that works. Its batches and webhooks then wait."""
    return exists().where(tenants.c.id == tenant, _IS_STOPPED)


def from_row(row: Row[*tuple[Any, ...]]) -> Team:
    return Team(
        id=row.id,
        name=row.team,
        is_implicit=row.is_implicit,
        quota=Quota(row.requests_per_minute, row.tokens_per_minute, row.max_in_flight),
        max_stored_bytes=row.max_stored_bytes,
        models=row.models and codec.decode(row.models, frozenset[str]),
        monthly_budget=row.monthly_budget,
        suspended_at=row.team_suspended_at,
    )

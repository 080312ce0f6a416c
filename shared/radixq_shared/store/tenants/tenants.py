"""Tenants. A tenant owns keys, their limits, and everything that is stored with those keys."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, insert, update

from radixq_shared.ids import new_id
from radixq_shared.store.schema.tenant_tables import tenants


@dataclass(frozen=True)
class Quota:
    """None is no limit."""

    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_in_flight: int | None = None


# In the order of `Quota`'s fields.
QUOTA_COLUMNS = tenants.c["requests_per_minute", "tokens_per_minute", "max_in_flight"]


def create(connection: Connection, quota: Quota) -> str:
    tenant = new_id("tenant_")
    connection.execute(insert(tenants).values(id=tenant, **asdict(quota)))
    return tenant


def change_limits(connection: Connection, tenant: str, limits: Mapping[str, int | None]) -> None:
    """Set the named limits, which are `Quota`'s and `max_stored_bytes`, and leave the others."""
    connection.execute(update(tenants).where(tenants.c.id == tenant).values(dict(limits)))

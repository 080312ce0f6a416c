"""Tenants. A tenant owns keys, their limits, and everything that is stored with those keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, update

from radixq_shared.ids import new_id
from radixq_shared.store.schema.tenant_tables import tenants
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.database import upsert


@dataclass(frozen=True)
class Quota:
    """None is no limit."""

    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_in_flight: int | None = None


# In the order of `Quota`'s fields.
QUOTA_COLUMNS = tenants.c["requests_per_minute", "tokens_per_minute", "max_in_flight"]


def create(connection: Connection, name: str, is_implicit: bool) -> str | None:
    """Returns its id, or None if the name is in use."""
    row = upsert(connection, tenants).values(
        id=new_id("tenant_"), team=name, is_implicit=is_implicit
    )
    tenant: str | None = connection.scalar(row.on_conflict_do_nothing().returning(tenants.c.id))
    return tenant


def change(connection: Connection, tenant: str, settings: Mapping[str, Any]) -> None:
    """Set the named columns, and leave the others."""
    values = dict(settings)
    if values.get("models") is not None:
        values["models"] = codec.encode(values["models"])
    if values:
        connection.execute(update(tenants).where(tenants.c.id == tenant).values(values))

"""API keys. A key is 256 random bits, so a plain SHA-256 is all that it needs to be stored.

A key's name is only a label. What the key may see belongs to its tenant.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, case, func, select, update

from radixq_shared.store.schema import api_keys, tenant_tables
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert
from radixq_shared.store.tenants import tenants
from radixq_shared.store.tenants.tenants import Quota as Quota

PREFIX = "rq-"


@dataclass(frozen=True)
class Key:
    name: str
    tenant: str
    digests: tuple[str, ...]  # of the secrets that work now: none if revoked, two in an overlap
    admin: bool
    metrics_only: bool
    quota: Quota
    max_stored_bytes: int | None
    created_at: datetime
    revoked_at: datetime | None
    overlap_ends_at: datetime | None


_IN_OVERLAP = api_keys.c.overlap_ends_at > now()
_NO_OVERLAP = {"previous_sha256": None, "overlap_ends_at": None}
_KEYS = select(
    *api_keys.c["name", "tenant", "sha256", "previous_sha256", "admin", "metrics_only"],
    *api_keys.c["created_at", "revoked_at"],
    case((_IN_OVERLAP, api_keys.c.overlap_ends_at)).label("overlap_ends_at"),
    *tenants.QUOTA_COLUMNS,
    tenant_tables.tenants.c.max_stored_bytes,
).join_from(api_keys, tenant_tables.tenants)


def new_secret() -> str:
    return f"{PREFIX}{secrets.token_urlsafe(32)}"


def is_well_formed(secret: str) -> bool:
    return secret.startswith(PREFIX)


def is_generated(secret: str) -> bool:
    """Whether it has the exact form of a `new_secret`, which nobody would choose by hand."""
    return re.fullmatch(rf"{PREFIX}[\w-]{{43}}", secret) is not None


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create(
    connection: Connection, name: str, admin: bool, quota: Quota, metrics_only: bool = False
) -> str | None:
    """Make a key with a tenant of its own. Return its secret, or None if the name is in use.

    A revoked key gives up its name, and stays as NAME~1 so that it can still be rotated.
    """
    _rename_if_revoked(connection, name)
    secret = new_secret()
    role = {"admin": admin, "metrics_only": metrics_only}
    row = upsert(connection, api_keys).values(
        name=name, sha256=digest(secret), created_at=now(), **role
    )
    if not connection.scalar(row.on_conflict_do_nothing().returning(api_keys.c.name)):
        return None
    _change(connection, name, tenant=tenants.create(connection, quota))
    return secret


def rotate(connection: Connection, name: str, overlap: timedelta = timedelta()) -> str | None:
    """Give a key a new secret and return it, or None if there is no such key.

    The old secret works for `overlap` longer, unless it was revoked.
    """
    secret = new_secret()
    values: dict[str, Any] = {"sha256": digest(secret), "revoked_at": None, **_NO_OVERLAP}
    if overlap:
        is_valid = api_keys.c.revoked_at.is_(None)
        values["previous_sha256"] = api_keys.c.sha256
        values["overlap_ends_at"] = case((is_valid, now(overlap.total_seconds())))
    return secret if _change(connection, name, **values) else None


def revoke(connection: Connection, name: str) -> bool:
    valid = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_(None))
    return bool(connection.execute(valid.values(revoked_at=now(), **_NO_OVERLAP)).rowcount)


def read(connection: Connection, name: str) -> Key | None:
    row = connection.execute(_KEYS.where(api_keys.c.name == name)).one_or_none()
    return _key(row) if row else None


def read_all(connection: Connection) -> list[Key]:
    """Revoked ones too: a server whose last key is revoked stays closed."""
    return [_key(row) for row in connection.execute(_KEYS.order_by(api_keys.c.name))]


def _change(connection: Connection, name: str, **values: Any) -> bool:
    ours = update(api_keys).where(api_keys.c.name == name)
    return bool(connection.execute(ours.values(values)).rowcount)


def _rename_if_revoked(connection: Connection, name: str) -> None:
    renamed = api_keys.c.name.startswith(f"{name}~", autoescape=True)
    number = connection.execute(select(func.count()).where(renamed)).scalar_one() + 1
    revoked = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_not(None))
    connection.execute(revoked.values(name=f"{name}~{number}"))


def _key(row: Row[*tuple[Any, ...]]) -> Key:
    digests = (row.sha256, row.previous_sha256) if row.overlap_ends_at else (row.sha256,)
    return Key(
        name=row.name,
        tenant=row.tenant,
        digests=() if row.revoked_at else digests,
        admin=row.admin,
        metrics_only=row.metrics_only,
        quota=Quota(row.requests_per_minute, row.tokens_per_minute, row.max_in_flight),
        max_stored_bytes=row.max_stored_bytes,
        created_at=row.created_at,
        revoked_at=row.revoked_at,
        overlap_ends_at=row.overlap_ends_at,
    )

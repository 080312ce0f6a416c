"""API keys. A key is 256 random bits, so a plain SHA-256 is all that it needs to be stored."""

import hashlib
import secrets
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, select, update

from radixq_shared.store.clock import now
from radixq_shared.store.database import upsert
from radixq_shared.store.schema import api_keys

PREFIX = "rq-"


@dataclass(frozen=True)
class Quota:
    """None is no limit."""

    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_in_flight: int | None = None


@dataclass(frozen=True)
class Key:
    name: str
    sha256: str
    admin: bool
    quota: Quota
    created_at: datetime
    revoked_at: datetime | None


def is_well_formed(secret: str) -> bool:
    return secret.startswith(PREFIX)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create(connection: Connection, name: str, admin: bool, quota: Quota) -> str | None:
    """Return the new secret, or None if the name is in use. A revoked key's name is free again."""
    secret = f"{PREFIX}{secrets.token_urlsafe(32)}"
    values = {"sha256": digest(secret), "admin": admin, "created_at": now(), "revoked_at": None}
    values |= asdict(quota)
    statement = (
        upsert(connection, api_keys)
        .values(name=name, **values)
        .on_conflict_do_update(
            index_elements=[api_keys.c.name], set_=values, where=api_keys.c.revoked_at.is_not(None)
        )
    )
    return secret if connection.scalar(statement.returning(api_keys.c.name)) else None


def revoke(connection: Connection, name: str) -> bool:
    valid = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_(None))
    return bool(connection.execute(valid.values(revoked_at=now())).rowcount)


def set_quota(connection: Connection, name: str, quota: Quota) -> bool:
    ours = update(api_keys).where(api_keys.c.name == name)
    return bool(connection.execute(ours.values(asdict(quota))).rowcount)


def read_all(connection: Connection) -> list[Key]:
    """Revoked ones too: a server whose last key is revoked stays closed."""
    return [
        Key(
            row.name,
            row.sha256,
            row.admin,
            Quota(row.requests_per_minute, row.tokens_per_minute, row.max_in_flight),
            row.created_at,
            row.revoked_at,
        )
        for row in connection.execute(select(api_keys).order_by(api_keys.c.name))
    ]

"""API keys. A key is 256 random bits, so a plain SHA-256 is all that it needs to be stored.

A key's name is only a label. What the key may see belongs to its tenant.
"""

import hashlib
import re
import secrets
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Column, Connection, Row, case, func, select, update

from radixq_shared.errors import RequestError
from radixq_shared.store.schema import api_keys, tenant_tables
from radixq_shared.store.sql.clock import now
from radixq_shared.store.sql.database import upsert
from radixq_shared.store.tenants import teams, tenants
from radixq_shared.store.tenants.teams import Team
from radixq_shared.store.tenants.tenants import Quota as Quota

PREFIX = "rq-"


class KeyStatus(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"  # by itself, or with its team
    EXPIRED = "expired"
    REVOKED = "revoked"


@dataclass(frozen=True)
class Key:
    name: str
    team: Team
    digests: tuple[str, ...]  # of its secrets: none if it is revoked, and two in an overlap
    admin: bool
    metrics_only: bool
    created_at: datetime
    revoked_at: datetime | None
    overlap_ends_at: datetime | None
    expires_at: datetime | None
    has_expired: bool
    suspended_at: datetime | None

    @property
    def tenant(self) -> str:
        return self.team.id

    @property
    def status(self) -> KeyStatus:
        if self.revoked_at:
            return KeyStatus.REVOKED
        if self.has_expired:
            return KeyStatus.EXPIRED
        is_suspended = self.suspended_at or self.team.suspended_at
        return KeyStatus.SUSPENDED if is_suspended else KeyStatus.ACTIVE


_IN_OVERLAP = api_keys.c.overlap_ends_at > now()
_NO_OVERLAP = {"previous_sha256": None, "overlap_ends_at": None}
_KEYS = select(
    *api_keys.c["name", "sha256", "previous_sha256", "admin", "metrics_only"],
    *api_keys.c["created_at", "revoked_at", "expires_at", "suspended_at"],
    case((_IN_OVERLAP, api_keys.c.overlap_ends_at)).label("overlap_ends_at"),
    (api_keys.c.expires_at <= now()).label("has_expired"),
    *teams.COLUMNS,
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
    connection: Connection,
    name: str,
    admin: bool,
    quota: Quota,
    metrics_only: bool = False,
    team: Team | None = None,
) -> str:
    """Return a new key's secret. Without a team, it gets one that has its name and the quota.

    A revoked key gives up its name, and stays as NAME~1 so that it can still be rotated.
    """
    revoked = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_not(None))
    connection.execute(revoked.values(name=_former_name(connection, api_keys.c.name, name)))
    secret = new_secret()
    role = {"admin": admin, "metrics_only": metrics_only}
    row = upsert(connection, api_keys).values(
        name=name, sha256=digest(secret), created_at=now(), **role
    )
    if not connection.scalar(row.on_conflict_do_nothing().returning(api_keys.c.name)):
        raise _in_use(f"The key {name!r} exists. To replace it: radixq keys rotate {name}")
    change(connection, name, tenant=team.id if team else _own_tenant(connection, name, quota))
    return secret


def rotate(connection: Connection, name: str, overlap: timedelta = timedelta()) -> str:
    """Return a key's new secret. The old one works for `overlap` longer, unless it was revoked."""
    secret = new_secret()
    values: dict[str, Any] = {"sha256": digest(secret), "revoked_at": None, **_NO_OVERLAP}
    if overlap:
        is_valid = api_keys.c.revoked_at.is_(None)
        values["previous_sha256"] = api_keys.c.sha256
        values["overlap_ends_at"] = case((is_valid, now(overlap.total_seconds())))
    change(connection, name, **values)
    return secret


def revoke(connection: Connection, name: str) -> bool:
    valid = update(api_keys).where(api_keys.c.name == name, api_keys.c.revoked_at.is_(None))
    return bool(connection.execute(valid.values(revoked_at=now(), **_NO_OVERLAP)).rowcount)


def change(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(update(api_keys).where(api_keys.c.name == name).values(values))


def read(connection: Connection, name: str) -> Key | None:
    if not name.isprintable():  # PostgreSQL would refuse a NUL
        return None
    row = connection.execute(_KEYS.where(api_keys.c.name == name)).one_or_none()
    return _key(row) if row else None


def find(connection: Connection, name: str) -> Key:
    if key := read(connection, name):
        return key
    raise RequestError(f"There is no key {name[:100]!r}.", code="not_found", status=404)


def read_all(connection: Connection) -> list[Key]:
    """Revoked ones too: a server whose last key is revoked stays closed."""
    return [_key(row) for row in connection.execute(_KEYS.order_by(api_keys.c.name))]


def of_team(connection: Connection, team: Team) -> list[Key]:
    query = _KEYS.where(api_keys.c.tenant == team.id).order_by(api_keys.c.name)
    return [_key(row) for row in connection.execute(query)]


def _own_tenant(connection: Connection, name: str, quota: Quota) -> str:
    """The team that was made for an earlier key of that name gives the name up too."""
    earlier = teams.read(connection, name)
    if earlier and earlier.is_implicit and all(k.revoked_at for k in of_team(connection, earlier)):
        former = _former_name(connection, tenant_tables.tenants.c.team, name)
        tenants.change(connection, earlier.id, {"team": former})
    if not (tenant := tenants.create(connection, name, is_implicit=True)):
        raise _in_use(f"The team {name!r} exists. Put the key in a team, or give it another name.")
    tenants.change(connection, tenant, asdict(quota))
    return tenant


def _former_name(connection: Connection, names: Column[str], name: str) -> str:
    renamed = select(func.count()).where(names.startswith(f"{name}~", autoescape=True))
    return f"{name}~{connection.execute(renamed).scalar_one() + 1}"


def _in_use(message: str) -> RequestError:
    return RequestError(message, code="already_exists", status=409, param="name")


def _key(row: Row[*tuple[Any, ...]]) -> Key:
    digests = (row.sha256, row.previous_sha256) if row.overlap_ends_at else (row.sha256,)
    return Key(
        name=row.name,
        team=teams.from_row(row),
        digests=() if row.revoked_at else digests,
        admin=row.admin,
        metrics_only=row.metrics_only,
        created_at=row.created_at,
        revoked_at=row.revoked_at,
        overlap_ends_at=row.overlap_ends_at,
        expires_at=row.expires_at,
        has_expired=bool(row.has_expired),
        suspended_at=row.suspended_at,
    )

"""What admins do to keys, with a command or a route."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, func

from radixq_shared.errors import RequestError
from radixq_shared.store import audit
from radixq_shared.store.audit import Actor
from radixq_shared.store.schema import api_keys
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import admin_token, keys, team_changes, teams, tenants
from radixq_shared.store.tenants.keys import Key
from radixq_shared.store.tenants.tenants import Quota


@dataclass(frozen=True)
class NewKey:
    name: str
    team: str | None = None  # None: it gets one of its own, which has the `limits`
    admin: bool = False
    metrics_only: bool = False
    expires_at: datetime | None = None
    limits: Mapping[str, int | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Issued:
    key: Key
    secret: str = field(repr=False)


def create(connection: Connection, actor: Actor, new: NewKey) -> Issued:
    name, limits = new.name, {n: limit for n, limit in new.limits.items() if limit is not None}
    team_changes.require_valid_name("key", name)
    _require_future(new.expires_at)
    if new.admin and new.metrics_only:
        message = "A key is for an admin or for metrics, not both. An admin can read /metrics too."
        raise RequestError(message, code="invalid_value")
    if actor.via == "api" and not new.admin and admin_token.read(connection):
        raise _conflict("The first key ends the admin token, so make it an admin's key.")
    team = None if new.team is None else teams.find(connection, new.team)
    if team and limits:
        raise _limits_are_the_teams(team.name)
    secret = keys.create(connection, name, new.admin, Quota(), new.metrics_only, team)
    keys.change(connection, name, expires_at=new.expires_at)
    tenants.change(connection, keys.find(connection, name).tenant, limits)
    key = keys.find(connection, name)
    role = {"admin": key.admin, "metrics_only": key.metrics_only}
    details = {"team": key.team.name, "expires_at": key.expires_at, **role, **limits}
    audit.record(connection, actor, "key.create", name, **details)
    return Issued(key, secret)


def rotate(
    connection: Connection,
    actor: Actor,
    name: str,
    overlap: timedelta,
    expiry: Mapping[str, datetime | None],
) -> Issued:
    """Unless `expiry` has an `expires_at`, the new secret expires when the old one would have."""
    key = keys.find(connection, name)
    _require_future(expiry.get("expires_at"))
    if overlap and (key.revoked_at or key.has_expired):
        raise _conflict(f"The old key {name!r} is {key.status}, so leave --overlap out.")
    if key.has_expired and not expiry:
        raise _conflict(f"The key {name!r} has expired, so say when the new one expires.")
    secret = keys.rotate(connection, name, overlap)
    keys.change(connection, name, expires_at=expiry.get("expires_at", key.expires_at))
    key = keys.find(connection, name)
    details = {"overlap_ends_at": key.overlap_ends_at, "expires_at": key.expires_at}
    audit.record(connection, actor, "key.rotate", name, **details)
    return Issued(key, secret)


def limit(connection: Connection, actor: Actor, name: str, limits: Mapping[str, Any]) -> Key:
    """Change the limits of a key that has its team to itself."""
    team = keys.find(connection, name).team
    if not team.is_implicit or any(key.name != name for key in keys.of_team(connection, team)):
        raise _limits_are_the_teams(team.name)
    team_changes.change(connection, actor, team.name, limits)
    return keys.find(connection, name)


def expire(connection: Connection, actor: Actor, name: str, expires_at: datetime | None) -> Key:
    _require_future(expires_at)
    _require_unrevoked(connection, name)
    keys.change(connection, name, expires_at=expires_at)
    audit.record(connection, actor, "key.expire", name, expires_at=expires_at)
    return keys.find(connection, name)


def suspend(connection: Connection, actor: Actor, name: str) -> Key:
    _require_unrevoked(connection, name)
    keys.change(connection, name, suspended_at=func.coalesce(api_keys.c.suspended_at, now()))
    audit.record(connection, actor, "key.suspend", name)
    return keys.find(connection, name)


def resume(connection: Connection, actor: Actor, name: str) -> Key:
    _require_unrevoked(connection, name)
    keys.change(connection, name, suspended_at=None)
    audit.record(connection, actor, "key.resume", name)
    return keys.find(connection, name)


def revoke(connection: Connection, actor: Actor, name: str) -> Key:
    keys.find(connection, name)
    if not keys.revoke(connection, name):
        raise _conflict(f"There is no valid key {name!r}: it is revoked already.")
    audit.record(connection, actor, "key.revoke", name)
    return keys.find(connection, name)


def _require_unrevoked(connection: Connection, name: str) -> None:
    if keys.find(connection, name).revoked_at:
        raise _conflict(f"The key {name!r} is revoked. To replace it: radixq keys rotate {name}")


def _require_future(expires_at: datetime | None) -> None:
    if expires_at and expires_at <= datetime.now(UTC):
        message = f"A key cannot expire in the past, as at {expires_at:%Y-%m-%d %H:%M:%S} UTC."
        raise RequestError(message, code="invalid_value", param="expires_at")


def _limits_are_the_teams(team: str) -> RequestError:
    return _conflict(f"A team's keys share its limits. To change those: radixq teams set {team}")


def _conflict(message: str) -> RequestError:
    return RequestError(message, code="conflict", status=409)

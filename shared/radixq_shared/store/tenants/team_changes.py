"""What admins do to teams, with a command or a route."""

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, func, update

from radixq_shared.errors import RequestError
from radixq_shared.store import audit
from radixq_shared.store.audit import Actor
from radixq_shared.store.schema.tenant_tables import tenants as table
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants import teams, tenants
from radixq_shared.store.tenants.teams import Team

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


def create(connection: Connection, actor: Actor, name: str, settings: Mapping[str, Any]) -> Team:
    require_valid_name("team", name)
    if not (tenant := tenants.create(connection, name, is_implicit=False)):
        message = f"The team {name!r} exists. To change it: radixq teams set {name}"
        raise RequestError(message, code="already_exists", status=409, param="name")
    tenants.change(connection, tenant, settings)
    audit.record(connection, actor, "team.create", name, **settings)
    return teams.find(connection, name)


def change(connection: Connection, actor: Actor, name: str, settings: Mapping[str, Any]) -> Team:
    """Settings that are left out stay as they are."""
    tenants.change(connection, teams.find(connection, name).id, settings)
    audit.record(connection, actor, "team.set", name, **settings)
    return teams.find(connection, name)


def suspend(connection: Connection, actor: Actor, name: str) -> Team:
    ours = update(table).filter_by(id=teams.find(connection, name).id)
    connection.execute(ours.values(suspended_at=func.coalesce(table.c.suspended_at, now())))
    audit.record(connection, actor, "team.suspend", name)
    return teams.find(connection, name)


def resume(connection: Connection, actor: Actor, name: str) -> Team:
    tenants.change(connection, teams.find(connection, name).id, {"suspended_at": None})
    audit.record(connection, actor, "team.resume", name)
    return teams.find(connection, name)


def require_valid_name(kind: str, name: str) -> None:
    """It has no `~`, which marks the former holders of a name."""
    if not _NAME.fullmatch(name):
        message = f"A {kind}'s name is up to 100 letters, digits and the signs _ . @ + -."
        raise RequestError(message, code="invalid_value", param="name")

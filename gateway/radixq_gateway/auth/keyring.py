"""Who is calling."""

import asyncio
import hmac
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from sqlalchemy import Connection

from radixq_shared.errors import RequestError
from radixq_shared.jobs import DEFAULT_TENANT
from radixq_shared.store import Store
from radixq_shared.store.tenants import admin_token, keys
from radixq_shared.store.tenants.keys import Key, KeyStatus
from radixq_shared.store.tenants.teams import Team
from radixq_shared.store.tenants.tenants import Quota

REFRESH_SECONDS = 1.0
# An unknown key may be a new one, so it causes a refresh, but not more often than this.
MIN_REFRESH_SECONDS = 0.05


class Role(Enum):
    ANONYMOUS = auto()  # anyone who reaches an open gateway
    METRICS = auto()
    USER = auto()
    ADMIN = auto()


@dataclass(frozen=True)
class Caller:
    tenant: str
    key_name: str | None
    admin: bool
    quota: Quota
    metrics_only: bool = False
    max_stored_bytes: int | None = None
    team: str | None = None  # its name
    models: frozenset[str] | None = None  # that it may use; None is all
    has_budget: bool = False

    @classmethod
    def in_team(
        cls, team: Team, key_name: str | None, admin: bool = False, metrics_only: bool = False
    ) -> Self:
        return cls(
            tenant=team.id,
            key_name=key_name,
            admin=admin,
            quota=team.quota,
            metrics_only=metrics_only,
            max_stored_bytes=team.max_stored_bytes,
            team=team.name,
            models=team.models,
            has_budget=team.monthly_budget is not None,
        )

    @property
    def role(self) -> Role:
        if self.metrics_only:
            return Role.METRICS
        if self.admin:
            return Role.ADMIN
        return Role.USER if self.key_name else Role.ANONYMOUS

    @property
    def sees(self) -> str | None:
        """The tenant whose things it may see. None is every tenant."""
        return None if self.admin else self.tenant

    def may_use(self, *names: str) -> bool:
        """Given the name that it asked for, and the model's own name if that was an alias."""
        return self.models is None or not self.models.isdisjoint(names)

    def unknown_model(self, name: str) -> RequestError:
        """The same whether or not the model exists, for a team that may use only some."""
        allowed = ", ".join(map(repr, sorted(self.models or ()))) or "no model"
        message = f"The model {name[:200]!r} is not available. Your team may use {allowed}."
        return RequestError(message, code="model_not_found", status=404, param="model")


# They share a tenant, so that the admin's webhooks get events about anonymous callers' jobs.
ANONYMOUS = Caller(DEFAULT_TENANT, None, admin=False, quota=Quota())
TOKEN_HOLDER = Caller(DEFAULT_TENANT, None, admin=True, quota=Quota())
# Whoever sends --api-key, whatever its value. No stored key can have this tenant or this name. It
# is no admin, because one key tends to be given to everyone.
STATIC_KEY_HOLDER = Caller("static", "(static)", admin=False, quota=Quota())


class Keyring:
    def __init__(self, store: Store, may_be_open: bool, static_key: str | None) -> None:
        self.is_open = False
        self._store = store
        self._may_be_open = may_be_open and static_key is None
        # The client commands read the same variable, so it may hold a stored key. That stays a
        # stored key, or it could never be revoked.
        self._static_digest = ""
        if static_key and not keys.is_generated(static_key):
            self._static_digest = keys.digest(static_key)
        self._callers: dict[str, Caller] = {}
        self._barred: dict[str, Key] = {}
        self._refreshed = 0.0
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        asked = time.monotonic()
        async with self._refreshing:
            if self._refreshed < asked:
                await asyncio.sleep(self._refreshed + MIN_REFRESH_SECONDS - time.monotonic())
                self._refreshed = time.monotonic()
                self._callers, self._barred = await self._store.read(read_callers)
                self.is_open = self._may_be_open and TOKEN_HOLDER in self._callers.values()

    async def identify(self, secret: str) -> Caller | None:
        digest = keys.digest(secret)
        if hmac.compare_digest(digest, self._static_digest):
            return STATIC_KEY_HOLDER
        if digest not in self._callers and keys.is_well_formed(secret):
            await self.refresh()
        if caller := self._callers.get(digest):
            return caller
        # An open gateway takes any key, since SDKs insist on sending one.
        return ANONYMOUS if self.is_open else None

    def barred(self, secret: str) -> Key | None:
        """The key with that secret, if it has expired or is suspended."""
        return self._barred.get(keys.digest(secret))


def read_callers(connection: Connection) -> tuple[dict[str, Caller], dict[str, Key]]:
    """Those who may call, and the keys that are barred for now. Both are by a secret's digest."""
    if token := admin_token.read(connection):
        return {keys.digest(token): TOKEN_HOLDER}, {}
    callers, barred = {}, {}
    for key in keys.read_all(connection):
        for digest in key.digests:
            if key.status is KeyStatus.ACTIVE:
                callers[digest] = Caller.in_team(key.team, key.name, key.admin, key.metrics_only)
            else:
                barred[digest] = key
    return callers, barred

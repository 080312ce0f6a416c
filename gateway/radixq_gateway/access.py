"""Who is calling."""

import asyncio
import time
from dataclasses import dataclass

from radixq_shared.errors import RequestError
from radixq_shared.jobs import DEFAULT_TENANT
from radixq_shared.store import Store, keys
from radixq_shared.store.keys import Key, Quota

REFRESH_SECONDS = 1.0
# An unknown key may be a new one, so it causes a look in SQL, but not more often than this.
MIN_REFRESH_SECONDS = 0.05


@dataclass(frozen=True)
class Caller:
    tenant: str
    key_name: str | None
    admin: bool
    quota: Quota

    @property
    def sees(self) -> str | None:
        """The tenant whose things it may see. None is every tenant."""
        return None if self.admin else self.tenant

    def require_admin(self) -> None:
        if not self.admin:
            raise RequestError("This needs an admin key.", code="admin_required", status=403)


ANYONE = Caller(DEFAULT_TENANT, None, admin=True, quota=Quota())


class Keyring:
    def __init__(self, store: Store, may_be_open: bool) -> None:
        self.is_open = False
        self._store = store
        self._may_be_open = may_be_open
        self._callers: dict[str, Caller] = {}  # by their key's digest
        self._refreshed = 0.0
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        asked = time.monotonic()
        async with self._refreshing:
            if self._refreshed < asked:
                await asyncio.sleep(self._refreshed + MIN_REFRESH_SECONDS - time.monotonic())
                self._refreshed = time.monotonic()
                known = await self._store.read(keys.read_all)
                self._callers = {key.sha256: _caller(key) for key in known if not key.revoked_at}
                self.is_open = self._may_be_open and not known

    async def identify(self, authorization: str) -> Caller:
        scheme, _, secret = authorization.strip().partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        digest = keys.digest(secret)
        if digest not in self._callers and keys.is_well_formed(secret):
            await self.refresh()
        if caller := ANYONE if self.is_open else self._callers.get(digest):
            return caller
        problem = "The API key is wrong or revoked." if secret else "An API key is required."
        raise RequestError(
            f"{problem} Send `Authorization: Bearer KEY`.",
            code="invalid_api_key",
            status=401,
            headers={"www-authenticate": "Bearer"},
        )


def _caller(key: Key) -> Caller:
    return Caller(f"key:{key.name}", key.name, key.admin, key.quota)

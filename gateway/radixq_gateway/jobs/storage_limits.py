"""The limit on what a tenant stores.

A gateway measures a limited tenant's content while that tenant sends requests, and adds what it has
accepted since. So no commit waits for another, and a tenant with no limit costs nothing.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from radixq_gateway.auth.keyring import Caller
from radixq_shared.background import Background
from radixq_shared.errors import RequestError
from radixq_shared.store import Store, StoreUnavailable
from radixq_shared.store.tenants import storage

MEASURE_SECONDS = 1.0
REST_FACTOR = 10  # a measurement begins no sooner than this many times the last one's duration
WAIT_SECONDS = 1.0  # for a measurement, after which a request goes by the one before


@dataclass
class _Account:
    measured: int = 0
    added: int = 0  # since the measurement began
    adding: int = 0  # not committed yet
    measured_at: float = -math.inf
    rest: float = 0
    measuring: asyncio.Event | None = None

    @property
    def stored(self) -> int:
        return self.measured + self.added + self.adding


class StorageLimits:
    def __init__(self, store: Store, background: Background) -> None:
        self._store = store
        self._background = background
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._one_at_a_time = asyncio.Lock()  # requests need the store's other reader

    async def is_reached(self, caller: Caller) -> bool:
        """For a call that goes on in any case, and so seldom waits for a measurement."""
        if (limit := caller.max_stored_bytes) is None:
            return False
        account, now = self._accounts[caller.tenant], time.monotonic()
        periods = (now - account.measured_at) / max(MEASURE_SECONDS, account.rest)
        if periods > 2 or account.measured < limit <= account.stored:
            await self._measure_anew(caller, account)
        elif periods > 1:
            self._measuring(caller, account)
        return account.stored >= limit

    async def require_room(self, caller: Caller, size: int = 1) -> None:
        """It measures before it refuses, so room that was just freed is found."""
        if (limit := caller.max_stored_bytes) is None:
            return
        await self.is_reached(caller)
        account = self._accounts[caller.tenant]
        if account.stored + size > limit:
            await self._measure_anew(caller, account)
        if account.stored + size > limit:
            problem = "is at its limit" if account.stored >= limit else "has no room for this"
            raise RequestError(
                f"This key's storage {problem}: it holds {account.stored:,} of {limit:,} bytes. "
                "Delete files, jobs or conversations, or ask for a higher limit.",
                code="storage_limit_exceeded",
                status=403,
            )

    @contextmanager
    def counting(self, caller: Caller, size: int) -> Iterator[None]:
        """Around the commit of that many bytes. Enter it straight after the check."""
        account = _Account() if caller.max_stored_bytes is None else self._accounts[caller.tenant]
        account.adding += size
        try:
            yield
            account.added += size
        finally:
            account.adding -= size

    async def _measure_anew(self, caller: Caller, account: _Account) -> None:
        asked = time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                while account.measured_at < asked:
                    await self._measuring(caller, account).wait()

    def _measuring(self, caller: Caller, account: _Account) -> asyncio.Event:
        """The end of the measurement under way, or of a new one."""
        if account.measuring is None:
            account.measuring = asyncio.Event()
            self._background.spawn(self._measure(caller, account, account.measuring))
        return account.measuring

    async def _measure(self, caller: Caller, account: _Account, end: asyncio.Event) -> None:
        assert caller.key_name
        try:
            await asyncio.sleep(max(account.measured_at + account.rest - time.monotonic(), 0))
            async with self._one_at_a_time:
                start, included = time.monotonic(), account.added
                account.measured = await self._store.read(storage.measure, caller.key_name)
            account.added -= included
            account.measured_at, account.rest = start, REST_FACTOR * (time.monotonic() - start)
        except StoreUnavailable:  # which the request's own write reports
            await asyncio.sleep(WAIT_SECONDS)
        finally:
            account.measuring = None
            end.set()

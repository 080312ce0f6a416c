"""The adapters that this worker serves: those of `--lora`, and those added to its model."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from radixq_shared.adapters import AddedAdapter, HeldAdapter
from radixq_shared.errors import CommandError, first_line
from radixq_shared.store import Store, workers
from radixq_shared.store.models import declared
from radixq_worker.engine.protocol import NO_ADAPTERS, LoadAdapter
from radixq_worker.service.engine_client.client import EngineClient

log = logging.getLogger(__name__)

FOLLOW_SECONDS = 1.0
RETRY_SECONDS = 60.0  # a download may have failed, or a folder may be mounted late
LOST = "The engine restarted, and could not load the same files again."

FolderCheck = Callable[[Path], None]  # raises `CommandError` if that adapter cannot be served


def identify(path: str, check: FolderCheck | None) -> LoadAdapter:
    """It reads the whole adapter, so the engine then finds it in the page cache."""
    # These import torch, which nothing else here needs.
    from radixq_worker.models.loading.adapter import read_digest
    from radixq_worker.models.loading.adapter_memory import require_room_to_load
    from radixq_worker.models.loading.hub import locate_adapter

    try:
        folder = locate_adapter(path)
        require_room_to_load(folder)
        if check:
            check(folder)
        return LoadAdapter(str(folder), read_digest(folder))
    except CommandError:
        raise
    except Exception as error:  # one adapter must not hold up those that were added after it
        raise CommandError(f"Cannot read {path}: {first_line(error)}") from error


def identify_all(paths: Mapping[str, str], check: FolderCheck) -> dict[str, LoadAdapter]:
    found = {}
    for name, path in paths.items():
        try:
            found[name] = identify(path, check)
        except CommandError as error:
            raise CommandError(f"Cannot serve the adapter {name}. {error}") from error
    return found


class Adapters:
    def __init__(
        self,
        base: str,
        fixed: Mapping[str, LoadAdapter],
        engine: EngineClient,
        store: Store,
        check: FolderCheck | None = None,
    ) -> None:
        """The engine has the `fixed` ones already."""
        self._base, self._engine, self._store, self._check = base, engine, store, check
        self._fixed = set(fixed)
        self._held = {name: HeldAdapter(name, each.digest) for name, each in fixed.items()}
        self._retry_at: dict[str, float] = {}  # for those whose files were missing or refused
        self._users: Counter[tuple[str, str]] = Counter()  # running attempts, by name and digest

    def digest_of(self, name: str) -> str | None:
        """None, unless the worker can begin a job for that adapter."""
        held = self._held.get(name)
        return held.digest if held and held.digest in self._engine.adapters else None

    def report(self) -> list[HeldAdapter]:
        return [
            held
            if self.digest_of(name)
            else HeldAdapter(name, None, held.addition, held.refusal or LOST)
            for name, held in self._held.items()
        ]

    @contextmanager
    def using(self, name: str, digest: str) -> Iterator[None]:
        """Those weights stay loaded, even if their name is removed or gets others."""
        self._users[name, digest] += 1
        try:
            yield
        finally:
            self._users -= Counter([(name, digest)])

    async def has_jobs_that_others_cannot_resume(self) -> bool:
        """Whether a running job's weights have been replaced, or a live worker lacks them."""
        if not self._users:
            return False
        live = await self._store.read(workers.held_adapters)
        reports = self.report(), *(held for base, held in live if base == self._base)
        return any(self._users.keys() - {(h.name, h.digest) for h in held} for held in reports)

    async def follow(self) -> None:
        """Load what has been added, and unload what is no longer needed."""
        added = await self._store.read(declared.added_adapters, self._base)
        for name in self._held.keys() - added.keys() - self._fixed:
            log.info("The adapter %s has been removed", name)
            del self._held[name]
            self._retry_at.pop(name, None)
        needed = {held.digest for held in self._held.values()}
        needed |= {digest for _, digest in self._users}
        for digest in self._engine.adapters.keys() - needed:
            self._engine.unload_adapter(digest)
        for name, each in added.items():
            if name not in self._fixed and self._is_due(each):
                await self._load(each)

    def _is_due(self, added: AddedAdapter) -> bool:
        held = self._held.get(added.name)
        if not held or held.addition != added.addition:
            return True
        if held.refusal:
            return time.monotonic() > self._retry_at.get(added.name, math.inf)
        return not self.digest_of(added.name)  # a restarted engine could not load it again

    async def _load(self, added: AddedAdapter) -> None:
        """If this fails, the name keeps any weights that it had."""
        name, refusal = added.name, None
        digest = self.digest_of(name)
        try:
            if not self._engine.capacity.adapter_slots:
                raise CommandError(NO_ADAPTERS)
            self._retry_at[name] = time.monotonic() + RETRY_SECONDS
            command = await asyncio.to_thread(identify, added.path, self._check)
            del self._retry_at[name]  # the engine would only refuse it again, or crash again
            await self._engine.load_adapter(command)
        except CommandError as error:
            refusal = str(error)
            log.error("Cannot serve the adapter %s. %s", name, refusal)
        else:
            digest = command.digest
            log.info("Serving the adapter %s from %s", name, added.path)
        self._held[name] = HeldAdapter(name, digest, added.addition, refusal)

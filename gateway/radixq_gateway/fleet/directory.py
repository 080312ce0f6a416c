"""Which models are served, according to the workers' heartbeats."""

import asyncio
import math
import time
from dataclasses import replace

from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.pools import Needs, Occupancy, ServedModel, by_any_name
from radixq_shared.store import Store, workers
from radixq_shared.store.jobs.lifecycle import NewJob


class Fleet:
    def __init__(self, store: Store, broker: Broker, worker_wait: float) -> None:
        self._store = store
        self._broker = broker
        self._worker_wait = worker_wait
        self._models: dict[str, ServedModel] = {}
        self._by_any_name: dict[str, ServedModel] = {}
        self._deserted_since: dict[tuple[str, str], float] = {}  # by model and pool

    async def refresh(self) -> list[ServedModel]:
        """Read the heartbeats again, and return the models that have a worker."""
        self._models = await self._store.read(workers.served_models)
        self._by_any_name = by_any_name(self._models.values())
        available = [model for model in self._models.values() if model.available]
        now = time.monotonic()
        self._deserted_since = {
            (name, each.pool.name): self._deserted_since.get((name, each.pool.name), now)
            for name, model in self._models.items()
            for each in model.pools
            if not each.is_live
        }
        return sorted(available, key=lambda model: model.name)

    async def listing(self) -> list[ServedModel]:
        """The models that have a worker, and then a copy of each under each of its aliases."""
        await self.refresh()
        named = self._by_any_name.items()
        return [replace(model, name=name) for name, model in named if model.available]

    def own_name(self, name: str) -> str:
        """The name that jobs are stored under, if `name` is an alias. Otherwise `name` itself."""
        return self._by_any_name[name].name if name in self._by_any_name else name

    def other_names(self, name: str) -> list[str]:
        """The names and aliases that mean the same model."""
        model = self._by_any_name.get(name)
        return [other for other, its in self._by_any_name.items() if its is model and other != name]

    def has_name(self, name: str) -> bool:
        return name in self._by_any_name

    def known(self, name: str) -> ServedModel | None:
        return self._models.get(name)

    def stranded_pools(self) -> set[str]:
        return {pool for model in self._models.values() for pool in model.stranded_pools}

    def slots(self, name: str) -> int:
        return self._models[name].slots if name in self._models else 0

    def workers(self, job: NewJob) -> list[Occupancy]:
        """The workers that would give the same answer as the job's own pool."""
        model = self.known(job.model)
        if not model or not (own := model.status_of(job.pool)):
            return []
        alike = model.capable(replace(Needs.of(job.request), fingerprint=own.pool.fingerprint))
        defaults = own.pool.sampling_defaults
        return [
            w for each in alike if each.pool.sampling_defaults == defaults for w in each.workers
        ]

    async def find(self, name: str) -> ServedModel:
        """The model with that name or alias, if it has or has lately had a worker."""
        if name not in self._by_any_name:
            available = await self.refresh()
            if name not in self._by_any_name:
                raise model_not_found(name, available)
        return self._by_any_name[name]

    async def find_or_only(self, name: str | None, advice: str) -> ServedModel:
        """Without a name, the only model that has a worker. `advice` says how to name one."""
        if name:
            return await self.find(name)
        match await self.refresh():
            case [only]:
                return only
            case []:
                raise RequestError("No worker is running.", code="no_worker", status=503)
            case several:
                names = ", ".join(repr(model.name) for model in several)
                message = f"This server has {names}. {advice}"
                raise RequestError(message, code="invalid_value", param="model")

    async def wait_for(self, name: str, needs: Needs) -> ServedModel:
        """The model, once it has a worker that meets these needs."""
        deadline = time.monotonic() + self._worker_wait
        while True:
            available = await self.refresh()
            if name not in self._models:
                raise model_not_found(name, available)
            if self._models[name].can_serve(needs):
                return self._models[name]
            if not self._broker.ready:  # which is why no worker takes jobs
                raise BrokerUnavailable("The broker is unavailable")
            if time.monotonic() >= deadline:
                raise self.no_worker(name)
            await asyncio.sleep(0.5)

    def is_deserted(self, name: str, needs: Needs) -> bool:
        """Whether no worker has met these needs for longer than a client should wait."""
        if (model := self.known(name)) is None:
            return False
        now = time.monotonic()
        return all(
            now - self._deserted_since.get((name, each.pool.name), math.inf) > self._worker_wait
            for each in model.capable(needs)
        )

    def no_worker(self, name: str) -> RequestError:
        message = f"No worker is serving {name!r} just now."
        if self.slots(name):
            message = f"No worker that can run this request is serving {name!r} just now."
        return RequestError(message, code="no_worker", status=503, param="model")


def model_not_found(name: str, available: list[ServedModel]) -> RequestError:
    names = ", ".join(repr(model.name) for model in available)
    hint = f"This server has {names}." if names else "No worker is running."
    message = f"The model {name!r} does not exist. {hint}"
    return RequestError(message, code="model_not_found", status=404, param="model")

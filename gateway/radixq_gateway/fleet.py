"""Which models are served, as the workers' heartbeats tell it."""

import asyncio
import time

from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.store import Store, workers
from radixq_shared.store.workers import Occupancy, ServedModel


class Fleet:
    def __init__(self, store: Store, broker: Broker, worker_wait: float) -> None:
        self._store = store
        self._broker = broker
        self._worker_wait = worker_wait
        self._models: dict[str, ServedModel] = {}
        self._deserted_since: dict[str, float] = {}

    async def refresh(self) -> list[ServedModel]:
        """Look again, and return the models that have a worker."""
        self._models = await self._store.read(workers.served_models)
        available = [model for model in self._models.values() if model.available]
        self._deserted_since = {
            name: self._deserted_since.get(name, time.monotonic())
            for name, model in self._models.items()
            if not model.available and not model.recovering
        }
        return sorted(available, key=lambda model: model.name)

    def slots(self, name: str) -> int:
        return self._models[name].slots if name in self._models else 0

    def workers(self, name: str) -> tuple[Occupancy, ...]:
        return self._models[name].workers if name in self._models else ()

    async def find(self, name: str) -> ServedModel:
        """The model, if it has or has lately had a worker."""
        if name not in self._models:
            available = await self.refresh()
            if name not in self._models:
                raise model_not_found(name, available)
        return self._models[name]

    async def wait_for(self, name: str) -> ServedModel:
        """The model, once it has a worker."""
        deadline = time.monotonic() + self._worker_wait
        while True:
            available = await self.refresh()
            if name not in self._models:
                raise model_not_found(name, available)
            if self._models[name].available:
                return self._models[name]
            if not self._broker.ready:  # which is why no worker takes jobs
                raise BrokerUnavailable("The broker is unavailable")
            if time.monotonic() >= deadline:
                raise no_worker(name)
            await asyncio.sleep(0.5)

    def is_deserted(self, name: str) -> bool:
        """Whether the model has been without a worker for longer than a client should wait."""
        since = self._deserted_since.get(name)
        return since is not None and time.monotonic() - since > self._worker_wait


def model_not_found(name: str, available: list[ServedModel]) -> RequestError:
    names = ", ".join(repr(model.name) for model in available)
    hint = f"This server has {names}." if names else "No worker is running."
    message = f"The model {name!r} does not exist. {hint}"
    return RequestError(message, code="model_not_found", status=404, param="model")


def no_worker(name: str) -> RequestError:
    message = f"No worker is serving {name!r} just now."
    return RequestError(message, code="no_worker", status=503, param="model")

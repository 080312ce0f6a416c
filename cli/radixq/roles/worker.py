"""A fleet's worker."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib.util import find_spec
from typing import TYPE_CHECKING

from radixq.roles import greetings
from radixq.roles.backends import connect_to_fleet
from radixq.roles.metrics_server import serving_metrics
from radixq.roles.probes import Probes
from radixq_shared.broker import Broker
from radixq_shared.errors import CommandError
from radixq_shared.readiness import check_backends
from radixq_shared.settings import Backends, LogSettings, MetricsSettings, WorkerSettings
from radixq_shared.store import Store
from radixq_worker.service.engine_client.client import COMMAND, EngineClient

if TYPE_CHECKING:
    from radixq_worker.service.worker import Worker

log = logging.getLogger(__name__)


@asynccontextmanager
async def role(
    model: str,
    settings: WorkerSettings,
    metrics: MetricsSettings,
    backends: Backends,
    logs: LogSettings,
) -> AsyncIterator[str]:
    require_worker_extra()
    async with AsyncExitStack() as stack:
        probes = Probes()
        registry = stack.enter_context(serving_metrics(metrics, probes))
        store, broker = await connect_to_fleet(stack, backends)
        running = await start_worker(stack, model, settings, logs, store, broker)
        registry.register(running.metrics.registry)

        async def readiness() -> dict[str, bool]:
            return await check_backends(store, broker) | {"worker": running.is_serving}

        probes.mark_started(readiness)
        yield greetings.worker_ready(running)


async def start_worker(
    stack: AsyncExitStack,
    model: str,
    settings: WorkerSettings,
    logs: LogSettings,
    store: Store,
    broker: Broker,
) -> "Worker":
    log.info("Preparing %s", model)
    engine = stack.enter_context(closing(EngineClient([*COMMAND, logs.model_dump_json()])))
    # Importing torch takes seconds, during which the broker's heartbeats must go on.
    await asyncio.to_thread(importlib.import_module, "radixq_worker.service.lifecycle")
    from radixq_worker.service.lifecycle import running_worker

    return await stack.enter_async_context(running_worker(engine, model, settings, store, broker))


def require_worker_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers", "cachetools", "psutil"))):
        raise CommandError(
            "Running a model needs the `worker` extra. In radixq's folder: pip install '.[worker]'"
        )

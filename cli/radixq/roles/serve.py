"""Starts and stops the parts of each long-running command. Quick checks come before slow work."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib.util import find_spec
from typing import TYPE_CHECKING

import radixq_migrations
from radixq import greetings
from radixq.metrics_server import serving_metrics
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.fleet.sweep import refill
from radixq_gateway.server import listen, require_protection, running_gateway, url_of
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.broker import Broker, MemoryBroker, RabbitBroker
from radixq_shared.errors import CommandError
from radixq_shared.settings import (
    Backends,
    GatewaySettings,
    LogSettings,
    MetricsSettings,
    RequestLimits,
    TaskSettings,
    WorkerSettings,
)
from radixq_shared.store import Database, Store, workers
from radixq_shared.store.tenants import admin_token
from radixq_worker.service.engine_client.client import COMMAND, EngineClient

if TYPE_CHECKING:
    from radixq_worker.service.worker import Worker

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve(
    model: str,
    gateway: GatewaySettings,
    worker: WorkerSettings,
    limits: RequestLimits,
    tasks: TaskSettings,
    backends: Backends,
    logs: LogSettings,
) -> AsyncIterator[str]:
    _require_worker_extra()
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(gateway))
        store, broker = await _connect(stack, backends, self_contained=True)
        await require_protection(listener, gateway, store)
        running = await _start_worker(stack, model, worker, logs, store, broker)
        runner = await stack.enter_async_context(TaskRunner.open(tasks, limits, store, DIALECTS))
        await stack.enter_async_context(runner.handing_out(runner.run))
        http = await stack.enter_async_context(
            running_gateway(listener, gateway, limits, store, broker)
        )
        stack.callback(running.start_drain_clock)  # the gateway and the worker share the timeout
        http.metrics.registry.register(running.metrics.registry)
        url = url_of(listener)
        console = greetings.console(url, await store.read(admin_token.read), logs)
        example = greetings.example_request(url, running)
        yield f"{greetings.worker_ready(running)}\n\n{example}\n{console}\n"


@asynccontextmanager
async def gateway(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        store, broker = await _connect(stack, backends, self_contained=False)
        await require_protection(listener, settings, store)
        await stack.enter_async_context(running_gateway(listener, settings, limits, store, broker))
        url = url_of(listener)
        console = greetings.console(url, await store.read(admin_token.read), logs)
        yield f"radixq is serving at {url}. Try:\n\ncurl {url}/v1/models\n\n{console}\n"


@asynccontextmanager
async def worker(
    model: str,
    settings: WorkerSettings,
    metrics: MetricsSettings,
    backends: Backends,
    logs: LogSettings,
) -> AsyncIterator[str]:
    _require_worker_extra()
    async with AsyncExitStack() as stack:
        registry = stack.enter_context(serving_metrics(metrics))
        store, broker = await _connect(stack, backends, self_contained=False)
        running = await _start_worker(stack, model, settings, logs, store, broker)
        registry.register(running.metrics.registry)
        yield greetings.worker_ready(running)


@asynccontextmanager
async def tasks(
    settings: TaskSettings, limits: RequestLimits, backends: Backends
) -> AsyncIterator[str]:
    from radixq_gateway.tasks.celery_app import running_on_celery

    async with AsyncExitStack() as stack:
        store, broker = await _connect(stack, backends, self_contained=False)
        await broker.close()  # it has shown that the URL works; Celery makes its own connections
        runner = await stack.enter_async_context(TaskRunner.open(settings, limits, store, DIALECTS))
        fleet_id = await store.read(workers.fleet_id)
        await stack.enter_async_context(running_on_celery(runner, str(backends.broker), fleet_id))
        yield "The background tasks are running."


async def _connect(
    stack: AsyncExitStack, backends: Backends, self_contained: bool
) -> tuple[Store, Broker]:
    if not backends.broker and not self_contained:
        raise CommandError(
            "Separate gateways and workers meet at RabbitMQ: give --broker amqp://..., "
            "or run both in one with `radixq serve`."
        )
    broker = await RabbitBroker.connect(backends.broker) if backends.broker else MemoryBroker()
    stack.push_async_callback(broker.close)

    database = stack.enter_context(closing(Database(backends.database_url)))
    if not backends.broker:
        stack.enter_context(database.exclusive())
    prepare = radixq_migrations.upgrade if self_contained else radixq_migrations.require_current
    await asyncio.to_thread(prepare, database)
    store = stack.enter_context(closing(Store(database)))
    if not backends.broker:
        await refill(store, broker)
    log.info("Storing requests in %s", database)
    return store, broker


async def _start_worker(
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


def _require_worker_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers", "cachetools", "psutil"))):
        raise CommandError(
            "Running a model needs the `worker` extra. In radixq's folder: pip install '.[worker]'"
        )

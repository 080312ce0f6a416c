"""A gateway, a worker and the background tasks in one process.

With --api-server-count, the gateways are its children instead.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

import radixq_migrations
from radixq.roles import greetings
from radixq.roles.addresses import gateway_url
from radixq.roles.backends import open_store
from radixq.roles.gateway import several_gateways
from radixq.roles.worker import require_worker_extra, start_worker
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.fleet.sweep import refill
from radixq_gateway.observability.shared_metrics import SharedMetrics
from radixq_gateway.server import listen_for_each_process, require_protection, running_gateway
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.broker import Broker, MemoryBroker, RabbitBroker
from radixq_shared.errors import CommandError
from radixq_shared.settings import (
    Backends,
    GatewaySettings,
    LogSettings,
    RequestLimits,
    TaskSettings,
    WorkerSettings,
)
from radixq_shared.store import Database, Store
from radixq_shared.store.tenants import admin_token


@asynccontextmanager
async def role(
    model: str,
    gateway: GatewaySettings,
    worker: WorkerSettings,
    limits: RequestLimits,
    tasks: TaskSettings,
    backends: Backends,
    logs: LogSettings,
) -> AsyncIterator[str]:
    require_worker_extra()
    if gateway.api_server_count > 1 and not backends.broker_urls:
        raise CommandError(
            "--api-server-count above 1 needs --broker amqp://..., because the in-memory queue "
            "serves only one process."
        )
    async with AsyncExitStack() as stack:
        listeners = stack.enter_context(listen_for_each_process(gateway))
        url = gateway_url(listeners[0], gateway)
        store, broker = await _connect(stack, backends)
        await require_protection(listeners[0], gateway, store)
        running = await start_worker(stack, model, worker, logs, store, broker)
        runner = await stack.enter_async_context(TaskRunner.open(tasks, limits, store, DIALECTS))
        await stack.enter_async_context(runner.handing_out(runner.run))
        if len(listeners) == 1:
            http = await stack.enter_async_context(
                running_gateway(listeners[0], gateway, limits, store, broker)
            )
            http.metrics.registry.register(running.metrics.registry)
        else:
            metrics = stack.enter_context(SharedMetrics.create())
            await stack.enter_async_context(metrics.including(running.metrics.registry))
            await stack.enter_async_context(
                several_gateways(listeners, gateway, limits, backends, logs, metrics)
            )
        # The gateway stops first. Only through a broker can a client still be waiting after that,
        # and then the gateway and the worker share the timeout.
        stack.callback(running.start_drain_clock if backends.broker_urls else running.skip_drain)
        console = greetings.console(url, await store.read(admin_token.read), logs)
        example = greetings.example_request(url, gateway, running)
        yield f"{greetings.worker_ready(running)}\n\n{example}\n{console}\n"


async def _connect(stack: AsyncExitStack, backends: Backends) -> tuple[Store, Broker]:
    """It migrates the database. Without RabbitMQ, it must be the database's only fleet."""
    urls = backends.broker_urls
    broker = await RabbitBroker.connect(urls) if urls else MemoryBroker()
    stack.push_async_callback(broker.close)
    database = stack.enter_context(closing(Database(backends.database_url)))
    if not urls:
        stack.enter_context(database.exclusive())
    await asyncio.to_thread(radixq_migrations.upgrade, database)
    store = open_store(stack, database)
    if not urls:
        await refill(store, broker)
    return store, broker

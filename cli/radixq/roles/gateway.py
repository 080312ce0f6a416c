"""A fleet's gateway, as one process or as several on one port."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from radixq.children import running_children
from radixq.roles import greetings
from radixq.roles.addresses import gateway_url
from radixq.roles.backends import connect_to_fleet
from radixq_gateway.observability.shared_metrics import SharedMetrics
from radixq_gateway.server import listen_for_each_process, require_protection, running_gateway
from radixq_shared.settings import Backends, GatewaySettings, LogSettings, RequestLimits
from radixq_shared.store.tenants import admin_token


@asynccontextmanager
async def role(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        listeners = stack.enter_context(listen_for_each_process(settings))
        if len(listeners) == 1:
            running = _one_gateway(listeners[0], settings, limits, backends, logs)
        else:
            metrics = stack.enter_context(SharedMetrics.create())
            running = several_gateways(listeners, settings, limits, backends, logs, metrics)
        yield await stack.enter_async_context(running)


@asynccontextmanager
async def several_gateways(
    listeners: Sequence[socket.socket],
    settings: GatewaySettings,
    limits: RequestLimits,
    backends: Backends,
    logs: LogSettings,
    metrics: SharedMetrics,
) -> AsyncIterator[str]:
    """Hand each listener over to a child process."""
    roles = [
        partial(_one_gateway, listener, settings, limits, backends, logs, metrics)
        for listener in listeners
    ]
    async with running_children("gateway", roles, logs, metrics.remove) as greeting:
        for listener in listeners:
            listener.close()  # or it would still take connections after its gateway has stopped
        yield greeting


@asynccontextmanager
async def _one_gateway(
    listener: socket.socket,
    settings: GatewaySettings,
    limits: RequestLimits,
    backends: Backends,
    logs: LogSettings,
    metrics: SharedMetrics | None = None,
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        store, broker = await connect_to_fleet(stack, backends)
        await require_protection(listener, settings, store)
        running = running_gateway(listener, settings, limits, store, broker)
        gateway = await stack.enter_async_context(running)
        if metrics:
            gateway.metrics.registry = metrics.registry()
        url = gateway_url(listener, settings)
        console = greetings.console(url, await store.read(admin_token.read), logs)
        yield f"{greetings.example_listing(url, settings)}\n{console}\n"

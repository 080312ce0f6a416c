"""A fleet's gateway."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from radixq.roles import greetings
from radixq.roles.addresses import gateway_url
from radixq.roles.backends import connect_to_fleet
from radixq_gateway.server import listen, require_protection, running_gateway
from radixq_shared.settings import Backends, GatewaySettings, LogSettings, RequestLimits
from radixq_shared.store.tenants import admin_token


@asynccontextmanager
async def role(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(settings))
        store, broker = await connect_to_fleet(stack, backends)
        await require_protection(listener, settings, store)
        await stack.enter_async_context(running_gateway(listener, settings, limits, store, broker))
        url = gateway_url(listener, settings)
        console = greetings.console(url, await store.read(admin_token.read), logs)
        yield f"{greetings.example_listing(url, settings)}\n{console}\n"

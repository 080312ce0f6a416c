"""A fleet's background tasks, on Celery."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from radixq.roles.backends import connect_to_fleet
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks.celery_app import running_on_celery
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.settings import Backends, RequestLimits, TaskSettings
from radixq_shared.store import workers


@asynccontextmanager
async def role(
    settings: TaskSettings, limits: RequestLimits, backends: Backends
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        store, broker = await connect_to_fleet(stack, backends)
        await broker.close()  # it has shown that the URL works; Celery makes its own connections
        runner = await stack.enter_async_context(TaskRunner.open(settings, limits, store, DIALECTS))
        fleet_id = await store.read(workers.fleet_id)
        await stack.enter_async_context(running_on_celery(runner, backends.broker_urls, fleet_id))
        yield "The background tasks are running."

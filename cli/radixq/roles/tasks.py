"""A fleet's background tasks, on Celery."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from radixq.roles.backends import connect_to_fleet
from radixq.roles.metrics_server import serving_metrics
from radixq.roles.probes import Probes
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks.celery_app import running_on_celery
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.readiness import check_backends
from radixq_shared.settings import Backends, MetricsSettings, RequestLimits, TaskSettings
from radixq_shared.store import workers


@asynccontextmanager
async def role(
    settings: TaskSettings, limits: RequestLimits, metrics: MetricsSettings, backends: Backends
) -> AsyncIterator[str]:
    async with AsyncExitStack() as stack:
        probes = Probes()
        stack.enter_context(serving_metrics(metrics, probes))
        # This connection only shows whether the broker is up. Celery makes its own.
        store, broker = await connect_to_fleet(stack, backends)
        runner = await stack.enter_async_context(TaskRunner.open(settings, limits, store, DIALECTS))
        fleet_id = await store.read(workers.fleet_id)
        await stack.enter_async_context(running_on_celery(runner, backends.broker_urls, fleet_id))
        probes.mark_started(partial(check_backends, store, broker))
        yield "The background tasks are running."

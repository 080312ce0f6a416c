"""`radixq tasks`."""

from radixq.flags import with_flags
from radixq_shared.settings import (
    Backends,
    LogSettings,
    MetricsSettings,
    RequestLimits,
    TaskSettings,
)


@with_flags
def tasks(
    settings: TaskSettings,
    limits: RequestLimits,
    metrics: MetricsSettings,
    backends: Backends,
    logs: LogSettings,
) -> None:
    """Run a fleet's background work on Celery: batches, webhooks and retention.

    It needs --broker.
    """
    from radixq import process
    from radixq.roles.tasks import role

    process.run(role(settings, limits, metrics, backends), logs)

"""`radixq worker`."""

from radixq.flags import Model, with_flags
from radixq_shared.settings import Backends, LogSettings, MetricsSettings, WorkerSettings


@with_flags
def worker(
    model: Model,
    settings: WorkerSettings,
    metrics: MetricsSettings,
    backends: Backends,
    logs: LogSettings,
) -> None:
    """Run one worker. It needs --broker. To add capacity, start another worker."""
    from radixq import process
    from radixq.roles.worker import role

    process.run(role(model, settings, metrics, backends, logs), logs)

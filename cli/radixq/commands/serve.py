"""`radixq serve`."""

from radixq.flags import Model, with_flags
from radixq_shared.settings import (
    Backends,
    GatewaySettings,
    LogSettings,
    RequestLimits,
    TaskSettings,
    WorkerSettings,
)

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@with_flags
def serve(
    *,
    model: Model = DEFAULT_MODEL,
    gateway: GatewaySettings,
    worker: WorkerSettings,
    limits: RequestLimits,
    tasks: TaskSettings,
    backends: Backends,
    logs: LogSettings,
) -> None:
    """Run a gateway, one worker and the background tasks. It needs no other server.

    It migrates its own database.
    """
    from radixq import process
    from radixq.roles.serve import role

    process.run(role(model, gateway, worker, limits, tasks, backends, logs), logs)

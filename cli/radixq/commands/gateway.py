"""`radixq gateway`."""

from radixq.flags import with_flags
from radixq_shared.settings import Backends, GatewaySettings, LogSettings, RequestLimits


@with_flags
def gateway(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> None:
    """Run only the HTTP side, for workers on the same broker and database."""
    from radixq import process
    from radixq.roles.gateway import role

    process.run(role(settings, limits, backends, logs), logs)

"""`radixq gateway`."""

from radixq.flags import with_flags
from radixq_shared.settings import Backends, GatewaySettings, LogSettings, RequestLimits


@with_flags
def gateway(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> None:
    """Run a gateway for the workers on the same broker and database. It needs --broker."""
    from radixq import process
    from radixq.roles.gateway import role

    process.run(role(settings, limits, backends, logs), logs)

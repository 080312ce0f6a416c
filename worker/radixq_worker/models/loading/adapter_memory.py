"""How much of the host's memory LoRA adapters may take."""

from pathlib import Path

from radixq_shared.errors import CommandError
from radixq_worker import machine
from radixq_worker.models.loading.adapter import loading_bytes

# Of the host's spare memory. The rest is a margin that grows with the adapters, since a host's
# workers all load the same one at once.
HOST_SHARE = 0.75
SPARE_HOST_BYTES = 10**9  # for requests and steps, but at most half of what is spare


def host_limit(held: int, ranks: int, promised: int) -> int:
    """The most host memory for one rank's adapters, given what they have. `promised` is for what
    the worker fills only as it serves, which still looks free."""
    spare = machine.unclaimed_memory() + held * ranks - promised
    spare -= min(SPARE_HOST_BYTES, spare // 2)
    return max(int(spare * HOST_SHARE) // ranks, 0)


def require_room_to_load(folder: Path) -> None:
    """Refuse, without reading its weights, an adapter that no engine here would have room for."""
    needed, free = loading_bytes(folder), int(machine.unclaimed_memory() * HOST_SHARE)
    if needed > free:
        raise CommandError(
            f"Loading it takes {needed / 1e6:,.0f} MB of host memory, but adapters may have only "
            f"{free / 1e6:,.0f} MB more. Remove an adapter, or give the worker more memory."
        )

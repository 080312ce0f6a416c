"""Whether a model can take LoRA adapters, how many, and loading those of `--lora`."""

from functools import partial
from pathlib import Path

from radixq_shared.errors import CommandError
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.protocol import NO_ADAPTERS, Capacity
from radixq_worker.engine.runner.adapter_bank import AdapterBank
from radixq_worker.engine.startup import machine
from radixq_worker.models.decoder import Decoder
from radixq_worker.models.interface import Model
from radixq_worker.models.loading.adapter import loading_bytes
from radixq_worker.models.loading.hub import locate_adapter

# Of the host's spare memory. The rest is a margin that grows with the adapters, since a host's
# workers all load the same one at once.
HOST_SHARE = 0.75
SPARE_HOST_BYTES = 10**9  # for requests and steps, but at most half of what is spare


def adapter_slots(model: Model, settings: WorkerSettings) -> int:
    if isinstance(model, Decoder) and not settings.deterministic:
        return settings.max_loras
    if settings.lora:
        raise CommandError(NO_ADAPTERS)
    return 0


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


def load_adapters(
    model: Model, settings: WorkerSettings, limits: Capacity, promised: int
) -> AdapterBank | None:
    if not limits.adapter_slots:
        return None
    assert isinstance(model, Decoder)
    limit = partial(host_limit, ranks=settings.tensor_parallel_size, promised=promised)
    bank = AdapterBank(model.lora_targets, limits, model.device, model.dtype, limit)
    for name, source in settings.adapters.items():
        try:
            bank.load(locate_adapter(source))
        except CommandError as error:
            raise CommandError(f"Cannot serve the adapter {name}. {error}") from error
    return bank

"""Whether a model can take LoRA adapters, and loading those of `--lora`."""

from functools import partial

from radixq_shared.errors import CommandError
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.protocol import NO_ADAPTERS, Capacity
from radixq_worker.engine.runner.adapter_bank import AdapterBank
from radixq_worker.models.decoder import Decoder
from radixq_worker.models.interface import Model
from radixq_worker.models.loading.adapter_memory import host_limit
from radixq_worker.models.loading.hub import locate_adapter


def adapter_slots(model: Model, settings: WorkerSettings) -> int:
    if isinstance(model, Decoder) and not settings.deterministic:
        return settings.max_loras
    if settings.lora:
        raise CommandError(NO_ADAPTERS)
    return 0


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

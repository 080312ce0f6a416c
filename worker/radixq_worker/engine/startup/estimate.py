"""The memory that a model would take, found without its weights or the device."""

from collections.abc import Collection
from typing import NamedTuple

import torch

from radixq_shared.settings import LoadFormat, WorkerSettings
from radixq_worker.engine.startup.backend import choose_types
from radixq_worker.engine.startup.build import GPU_MARGIN_BYTES, limits_for
from radixq_worker.engine.startup.drafters import find_drafter
from radixq_worker.engine.startup.memory import PoolSizer, table_bytes, uncounted_bytes
from radixq_worker.engine.startup.rank_devices import rank_devices
from radixq_worker.kernels import reference_kernels
from radixq_worker.models.cache_spec import cache_groups
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.loading.loader import ModelAndTower
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.ranks import UNSPLIT, Isolated


class Estimate(NamedTuple):
    """For rank 0. The other ranks need less, or about as much."""

    outline: ModelAndTower  # on the meta device
    device: torch.device
    weight_bytes: int
    sequence_bytes: int  # in the cache, for one sequence that fills the context
    other_bytes: int  # at least: a step's activations are only known from a trial run
    drafter: str | None = None  # its weights and cache are counted with the model's


def estimate(
    config: ModelConfig, settings: WorkerSettings, stored_names: Collection[str] | None = None
) -> Estimate:
    """Without `stored_names`, a model is taken to have the MTP head that its config describes."""
    device, size = rank_devices(settings)[0], settings.tensor_parallel_size
    # As for dummy weights, the config must say which type the weights are stored in.
    no_files = settings.model_copy(update=_NO_FILES)
    types = choose_types(config, no_files, device)
    ranks = Isolated(0, size) if size > 1 else UNSPLIT
    backend = Backend(reference_kernels(), torch.device("meta"), *types, ranks)
    outline = ModelAndTower.allocate(config, backend)
    weight_bytes = sum(weight.nbytes for weight in outline.weights().values())
    other_bytes = uncounted_bytes(size) + GPU_MARGIN_BYTES if device.type == "cuda" else 0
    if config.is_encoder:
        return Estimate(outline, device, weight_bytes, 0, other_bytes)
    limits = limits_for(config, outline.model, settings.model_copy(update=_NO_GPU), device)
    source = find_drafter(config, no_files, outline.model, backend, stored_names)
    drafter = source.allocate(outline.model, backend) if source else None
    weight_bytes += sum(weight.nbytes for weight in drafter.weights.values()) if drafter else 0
    groups = cache_groups(outline.model.cache_specs, drafter.cache_specs if drafter else ())
    sizer = PoolSizer(groups, limits)
    other_bytes += table_bytes(sizer, config.architecture.bytes_per_position)
    sequence_bytes = sizer.sequence_bytes(limits.context_length)
    name = source.name if source else None
    return Estimate(outline, device, weight_bytes, sequence_bytes, other_bytes, name)


_NO_FILES = {"load_format": LoadFormat.DUMMY}
_NO_GPU = {"deterministic": False}  # which would ask the GPU for its compute capability

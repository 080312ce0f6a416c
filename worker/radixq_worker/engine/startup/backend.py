"""Choosing a model's device, kernels and number types."""

import torch

from radixq_shared.errors import CommandError
from radixq_shared.settings import DType, LoadFormat, WorkerSettings
from radixq_worker.engine.startup.determinism import require_coverage
from radixq_worker.engine.startup.devices import choose_device
from radixq_worker.kernels import kernels_for, uses_numba
from radixq_worker.machine import usable_cores
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.loading import weights
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.ranks import UNSPLIT, Ranks


def choose_backend(
    config: ModelConfig, settings: WorkerSettings, ranks: Ranks = UNSPLIT
) -> Backend:
    device = choose_device(settings.device)
    dtype, panel_dtype = choose_types(config, settings, device)
    if device.type == "cpu":  # PyTorch counts the cores, but not a container's quota of them
        torch.set_num_threads(max(min(torch.get_num_threads(), usable_cores()) // ranks.size, 1))
    return Backend(kernels_for(device, settings.deterministic), device, dtype, panel_dtype, ranks)


def choose_types(
    config: ModelConfig, settings: WorkerSettings, device: torch.device
) -> tuple[torch.dtype, torch.dtype | None]:
    """A backend's `dtype` and `panel_dtype`. This does not touch the device."""
    dtype = _dtype(settings.dtype, device, config)
    if settings.deterministic:
        require_coverage(config, device, dtype)
    return dtype, _panel_dtype(dtype, config, settings.load_format) if uses_numba(device) else None


def _dtype(choice: DType, device: torch.device, config: ModelConfig) -> torch.dtype:
    overflows = config.architecture.overflows_float16
    if overflows and choice == DType.FLOAT16:
        raise CommandError("This model's activations overflow float16. Use --dtype bfloat16.")
    if choice != DType.AUTO:
        return {"float32": torch.float32, "float16": torch.float16}.get(choice, torch.bfloat16)
    if device.type == "cpu":
        return torch.float32
    if overflows:
        return torch.bfloat16
    if config.is_encoder and config.hf_config.dtype != torch.bfloat16:
        return torch.float16  # its norms keep values small, and bfloat16 would blur close scores
    return torch.float16 if config.hf_config.dtype == torch.float16 else torch.bfloat16


def _panel_dtype(dtype: torch.dtype, config: ModelConfig, load_format: LoadFormat) -> torch.dtype:
    """Weights that are stored in 16 bits stay so, because the kernel widens them exactly."""
    if dtype != torch.float32:
        return dtype
    if load_format == LoadFormat.DUMMY:
        stored = {config.hf_config.dtype}
    else:
        stored = weights.matrix_types(weights.stored_in(config.folder))
    return stored.pop() if stored in ({torch.bfloat16}, {torch.float16}) else dtype

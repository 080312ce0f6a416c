"""Building an engine: choosing the device and sizes, loading, and warming up."""

import logging
from functools import partial
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_shared.settings import KVCacheDType, LoadFormat, WorkerSettings
from radixq_worker.engine.core import Engine
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.grammars.masker_client import start_maskers
from radixq_worker.engine.grammars.token_table import token_table_of
from radixq_worker.engine.parallel.group import ALONE, Group
from radixq_worker.engine.protocol import CPU_IMAGE_MEMORY, GPU_IMAGE_MEMORY, Capacity
from radixq_worker.engine.runner.image_encoder import ImageEncoder
from radixq_worker.engine.runner.model_runner import ModelRunner
from radixq_worker.engine.runner.tile_reader import TileReader
from radixq_worker.engine.runner.transfer import pinned
from radixq_worker.engine.startup.adapters import adapter_slots, load_adapters
from radixq_worker.engine.startup.backend import choose_backend
from radixq_worker.engine.startup.determinism import describe_arithmetic
from radixq_worker.engine.startup.drafters import find_drafter, load_drafter, pass_cost
from radixq_worker.engine.startup.host_memory import HostMemory
from radixq_worker.engine.startup.memory import (
    MIB,
    PoolSizer,
    available_bytes,
    format_size,
    require_memory,
    table_bytes,
)
from radixq_worker.engine.startup.speculation import choose_speculation
from radixq_worker.engine.startup.warm_up import warm_up
from radixq_worker.machine import usable_cores
from radixq_worker.models.cache_spec import cache_groups
from radixq_worker.models.interface import Model
from radixq_worker.models.loading import loader
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.loading.pooling_config import read_pooling
from radixq_worker.text.tokenizer import end_token_ids, load_tokenizer

log = logging.getLogger(__name__)

# Each GPU's arithmetic in a step that streams wait for: about 50 ms on an H200.
MIXED_STEP_FLOPS = 30 * 10**12
CPU_IMAGE_CACHE_BYTES = 64 * MIB
GPU_IMAGE_CACHE_BYTES = 512 * MIB
# What the trial run does not see: CUDA graphs, and fragmentation.
GPU_MARGIN_BYTES = 1024 * MIB
MAX_MASKERS = 16


@torch.inference_mode()
def build_engine(
    folder: Path,
    settings: WorkerSettings,
    tokenizer: Path | None = None,
    pixel_fd: int | None = None,
    group: Group = ALONE,
) -> Engine[ModelRunner]:
    """An engine that is ready to serve, or a `CommandError`. Only grammars need the tokenizer,
    and only a vision model the shared memory. In a group, it has one rank's share."""
    config = ModelConfig.for_settings(folder, settings)
    for note in config.architecture.notes:
        log.info("%s", note)
    try:
        return _build(config, settings, tokenizer, pixel_fd, group)
    except torch.OutOfMemoryError as error:
        raise CommandError(
            "The GPU ran out of memory. Lower --kv-cache-tokens, --max-batch-tokens or "
            "--max-running, or use a smaller model."
        ) from error


def _build(
    config: ModelConfig,
    settings: WorkerSettings,
    tokenizer: Path | None,
    pixel_fd: int | None,
    group: Group,
) -> Engine[ModelRunner]:
    backend = choose_backend(config, settings, group.ranks)
    kernels, device = backend.kernels, backend.device
    gpu = device.type == "cuda"
    on_meta = backend._replace(device=torch.device("meta"))
    outline = loader.ModelAndTower.allocate(config, on_meta)
    source = find_drafter(config, settings, outline.model, on_meta)
    limits = limits_for(config, outline.model, settings, device)
    cost = pass_cost(source, config.architecture) if source else None
    limits = replace(limits, speculation=choose_speculation(settings, limits, cost))
    if limits.has_fp8_cache and gpu and not kernels.has_fp8():
        raise CommandError("--kv-cache-dtype fp8 needs a GPU of compute capability 8.9 or later.")
    draft = source.allocate(outline.model, on_meta) if source else None
    groups = cache_groups(outline.model.cache_specs, draft.cache_specs if draft else ())
    drafter_weights = draft.weights if draft else {}
    weight_bytes = sum(w.nbytes for w in (*outline.weights().values(), *drafter_weights.values()))
    measure = partial(available_bytes, device, settings.mem_fraction, group.ranks.size)
    available = measure() // (1 if gpu else group.ranks.size)
    sizer = PoolSizer(groups, limits).with_states(available - weight_bytes)
    # Ranks may have unequal shares and unequal memory, but one scheduler gives out their slots.
    rows, states = group.least([sizer.limits.max_running, sizer.state_slots])
    limits = replace(sizer.limits, max_running=rows)
    sizer = PoolSizer(groups, limits, states)
    [kv_tokens] = group.least([settings.kv_cache_tokens or (0 if gpu else sizer.cpu_tokens())])

    tables = table_bytes(sizer, config.architecture.bytes_per_position)
    cache_bytes = sizer.pool_bytes(kv_tokens) + tables
    require_memory(weight_bytes, cache_bytes, available)

    grammars, masks = _start_grammars(config, settings, tokenizer, limits, device)
    host = HostMemory(settings, sizer, device, group)
    size = format_size(weight_bytes)
    log.info("Loading %s of weights on %s, to compute in %s", size, device, limits.dtype)
    loaded = loader.ModelAndTower.allocate(config, backend)
    promised = limits.image_memory if loaded.tower else 0
    promised += 0 if gpu else cache_bytes * group.ranks.size
    adapters = load_adapters(loaded.model, settings, limits, promised)
    if settings.load_format == LoadFormat.DUMMY:
        loader.randomise(loaded)
    else:
        loader.load(loaded, config)
    drafter = load_drafter(source, settings, loaded.model, backend) if source else None
    image_limits = (32, GPU_IMAGE_CACHE_BYTES) if gpu else (1, CPU_IMAGE_CACHE_BYTES)
    images = None
    if loaded.tower:
        assert pixel_fd is not None
        tiles = TileReader(pixel_fd, limits.pixel_memory, kernels, device)
        images = ImageEncoder(loaded.tower, tiles, *image_limits)

    def engine_with(capacity: Capacity, host_memory: Tensor | None = None) -> Engine[ModelRunner]:
        host_sizes = group.least(() if host_memory is None else host.pool_sizes)
        capacity = replace(capacity, host_pool_sizes=host_sizes)
        runner = ModelRunner(loaded.model, images, kernels, masks, capacity, drafter, adapters)
        if host_memory is not None and host_sizes:
            runner.attach_host_memory(host_memory)
        return Engine(capacity, [each.spec for each in groups], runner, grammars)

    if not gpu:
        return engine_with(sizer.capacity(kv_tokens), host.wait())

    log.info("Compiling kernels and measuring memory")
    trial = sizer.trial_capacity()
    warm_up(engine_with(trial), group)
    host_memory = host.wait()
    # PyTorch still holds what that run took at its peak, so it is not counted as available.
    spare = measure() - GPU_MARGIN_BYTES - host.device_bytes
    spare += sizer.pool_bytes(trial.kv_tokens) - (GPU_IMAGE_CACHE_BYTES if images else 0)
    [kv_tokens] = group.least([kv_tokens or sizer.gpu_tokens(spare)])
    require_memory(weight_bytes, sizer.pool_bytes(kv_tokens), weight_bytes + spare)

    torch.cuda.empty_cache()
    engine = engine_with(sizer.capacity(kv_tokens), host_memory)
    if group.allows_graphs and loaded.model.supports_cuda_graphs:
        log.info("Capturing CUDA graphs")
        engine.runner.capture_graphs()
    if group.allows_graphs and engine.runner.drafter:
        engine.runner.drafter.capture_graphs()
    warm_up(engine, group)
    # Or each large copy on the host would leave a thread spinning on every core.
    torch.set_num_threads(1)
    return engine


def limits_for(
    config: ModelConfig, model: Model, settings: WorkerSettings, device: torch.device
) -> Capacity:
    """A capacity without pools yet."""
    gpu = device.type == "cuda"
    max_running = settings.max_running or (256 if gpu else 16)
    max_batch_tokens = settings.max_batch_tokens or (8192 if gpu else 512)
    step_flops = MIXED_STEP_FLOPS * (settings.tensor_parallel_size if gpu else 1)
    affordable = step_flops // (2 * config.architecture.weights_per_token) // 256 * 256
    mixed_tokens = min(max(affordable, 512, 2 * max_running), max_batch_tokens)
    has_fp8_cache = settings.kv_cache_dtype == KVCacheDType.FP8
    arithmetic = (
        describe_arithmetic(device, model.dtype, has_fp8_cache) if settings.deterministic else None
    )
    return Capacity(
        device=str(device),
        dtype=str(model.dtype).removeprefix("torch."),
        context_length=config.architecture.context_length,
        max_length=0,
        pool_sizes=(),
        max_running=max_running,
        max_batch_tokens=max_batch_tokens,
        max_mixed_tokens=settings.max_batch_tokens or mixed_tokens,
        uses_mrope=model.uses_mrope,
        bidirectional_tokens=config.vision.bidirectional_tokens if config.vision else 0,
        has_fp8_cache=has_fp8_cache,
        arithmetic=arithmetic,
        pooling=read_pooling(config),
        adapter_slots=adapter_slots(model, settings),
        image_memory=settings.image_memory or (GPU_IMAGE_MEMORY if gpu else CPU_IMAGE_MEMORY),
    )


def _start_grammars(
    config: ModelConfig,
    settings: WorkerSettings,
    tokenizer: Path | None,
    limits: Capacity,
    device: torch.device,
) -> tuple[GrammarManager, Tensor]:
    """The manager, and the memory in which its maskers write masks."""
    vocab_size = config.architecture.vocab_size
    if not tokenizer:
        return GrammarManager([]), torch.zeros(1, -(-vocab_size // 32), dtype=torch.int32)
    loaded = load_tokenizer(tokenizer, config.control_tokens)
    table = token_table_of(loaded.backend_tokenizer, vocab_size, end_token_ids(config, loaded))
    processes = _default_maskers(settings, device) if settings.maskers is None else settings.maskers
    count = limits.max_running + (limits.max_decodes if limits.speculation else 0)
    clients, masks = start_maskers(table, count, 0 if limits.pooling else processes)
    return GrammarManager(clients), pinned(masks, device)


def _default_maskers(settings: WorkerSettings, device: torch.device) -> int:
    """Beside a GPU, one for each core that the engine's ranks and the service leave free."""
    spare = usable_cores() - settings.tensor_parallel_size - 1 if device.type == "cuda" else 0
    return max(min(spare, MAX_MASKERS), 0)

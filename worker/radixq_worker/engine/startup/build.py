"""Building an engine: choosing the device and sizes, loading, and warming up."""

import logging
from pathlib import Path

import torch
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_shared.settings import DType, LoadFormat, WorkerSettings
from radixq_worker.engine.core import Engine
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.grammars.masker_client import start_maskers
from radixq_worker.engine.grammars.token_table import token_table_of
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner.image_encoder import ImageEncoder
from radixq_worker.engine.runner.transfer import pinned
from radixq_worker.engine.startup.devices import choose_device
from radixq_worker.engine.startup.machine import available_memory, usable_cores
from radixq_worker.engine.startup.warm_up import warm_up
from radixq_worker.kernels import kernels_for
from radixq_worker.models.cache_spec import cache_groups
from radixq_worker.models.loading import loader
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.loading.pooling_config import read_pooling
from radixq_worker.models.spec import DecoderSpec
from radixq_worker.text.tokenizer import end_token_ids, load_tokenizer

log = logging.getLogger(__name__)

# The arithmetic in a step that streams wait for: about 50 ms on an H200.
MIXED_STEP_FLOPS = 30 * 10**12

MIB = 1 << 20
CPU_POOL_BYTES = 512 * MIB
CPU_MIN_POOL_TOKENS = 4096
CPU_IMAGE_CACHE_BYTES = 64 * MIB
GPU_IMAGE_CACHE_BYTES = 512 * MIB
# What PyTorch's allocator does not count: the CUDA context, libraries and kernels.
GPU_CONTEXT_BYTES = 1024 * MIB
# What the trial run does not see: CUDA graphs, and fragmentation.
GPU_MARGIN_BYTES = 1024 * MIB
GPU_POOL_STEP_TOKENS = 1024
MAX_MASKERS = 16


@torch.inference_mode()
def build_engine(folder: Path, settings: WorkerSettings, tokenizer: Path | None = None) -> Engine:
    """An engine that is ready to serve, or a `CommandError`. Only grammars need the tokenizer."""
    checkpoint = ModelConfig.read(folder, settings.context_length, settings.task)
    try:
        return _build(checkpoint, settings, tokenizer)
    except torch.OutOfMemoryError as error:
        raise CommandError(
            "The GPU ran out of memory. Lower --kv-cache-tokens, --max-batch-tokens or "
            "--max-running, or use a smaller model."
        ) from error


def _build(checkpoint: ModelConfig, settings: WorkerSettings, tokenizer: Path | None) -> Engine:
    device = choose_device(settings.device)
    dtype, gpu = _dtype(settings.dtype, device, checkpoint), device.type == "cuda"
    kernels, spec = kernels_for(device), checkpoint.decoder
    slot_bytes = sum(group.slot_bytes(dtype.itemsize) for group in cache_groups(spec.cache_specs))
    outline = loader.ModelAndTower.allocate(
        checkpoint, kernels, torch.empty(0, dtype=dtype, device="meta")
    )
    max_running = settings.max_running or (256 if gpu else 16)
    max_batch_tokens = settings.max_batch_tokens or (8192 if gpu else 512)
    mixed_tokens = max(_mixed_tokens(spec), 2 * max_running)
    capacity = Capacity(
        device=str(device),
        dtype=str(dtype).removeprefix("torch."),
        context_length=spec.context_length,
        kv_tokens=settings.kv_cache_tokens or _cpu_pool_tokens(slot_bytes, spec.context_length),
        max_running=max_running,
        max_batch_tokens=max_batch_tokens,
        max_mixed_tokens=settings.max_batch_tokens or min(mixed_tokens, max_batch_tokens),
        pooling=read_pooling(checkpoint),
    )

    weight_bytes = sum(weight.nbytes for weight in outline.weights().values())
    # The rotary table and the slot table grow with the context, whatever the pool's size.
    table_bytes = 4 * spec.context_length * (spec.head_dim + max_running)
    pool_bytes = 0 if gpu and not settings.kv_cache_tokens else capacity.kv_tokens * slot_bytes
    _require_memory(
        weight_bytes, pool_bytes + table_bytes, _available_bytes(device, settings.mem_fraction)
    )

    maskers = _masker_processes(device) if settings.maskers is None else settings.maskers
    guides = _guides(checkpoint, tokenizer, max_running, 0 if capacity.pooling else maskers, device)
    log.info("Loading %s of %s weights on %s", _size(weight_bytes), capacity.dtype, device)
    model = loader.ModelAndTower.allocate(
        checkpoint, kernels, torch.empty(0, dtype=dtype, device=device)
    )
    if settings.load_format == LoadFormat.DUMMY:
        loader.randomise(model)
    else:
        loader.load(model, checkpoint.folder)
    limits = (32, GPU_IMAGE_CACHE_BYTES) if gpu else (1, CPU_IMAGE_CACHE_BYTES)
    images = ImageEncoder(model.tower, *limits) if model.tower else None
    if not gpu:
        return Engine(model.decoder, images, kernels, capacity, guides)

    log.info("Compiling kernels and measuring memory")
    trial = replace(capacity, kv_tokens=capacity.max_batch_tokens + 2 * capacity.max_running)
    warm_up(Engine(model.decoder, images, kernels, trial, guides))
    # PyTorch still holds what that run took at its peak, so it is not counted as available.
    spare = _available_bytes(device, settings.mem_fraction) - GPU_MARGIN_BYTES
    spare += trial.kv_tokens * slot_bytes - (GPU_IMAGE_CACHE_BYTES if images else 0)
    if not settings.kv_cache_tokens:
        capacity = replace(capacity, kv_tokens=gpu_pool_tokens(spare, slot_bytes))
    _require_memory(weight_bytes, capacity.kv_tokens * slot_bytes, weight_bytes + spare)

    torch.cuda.empty_cache()
    engine = Engine(model.decoder, images, kernels, capacity, guides)
    log.info("Capturing CUDA graphs")
    engine.runner.capture_graphs()
    warm_up(engine)
    # Or each large copy on the host would leave a thread spinning on every core.
    torch.set_num_threads(1)
    return engine


def _guides(
    checkpoint: ModelConfig, tokenizer: Path | None, rows: int, maskers: int, device: torch.device
) -> GrammarManager:
    vocab_size = checkpoint.decoder.vocab_size
    if not tokenizer:
        return GrammarManager([], torch.zeros(1, -(-vocab_size // 32), dtype=torch.int32))
    loaded = load_tokenizer(tokenizer, checkpoint.control_tokens)
    token_table = token_table_of(
        loaded.backend_tokenizer, vocab_size, end_token_ids(checkpoint, loaded)
    )
    links, masks = start_maskers(token_table, rows, maskers)
    return GrammarManager(links, pinned(masks, device))


def _masker_processes(device: torch.device) -> int:
    """Beside a GPU, one for each core that the engine and the service leave free."""
    spare = usable_cores() - 2 if device.type == "cuda" else 0
    return max(min(spare, MAX_MASKERS), 0)


def _dtype(choice: DType, device: torch.device, checkpoint: ModelConfig) -> torch.dtype:
    if choice != DType.AUTO:
        return {"float32": torch.float32, "float16": torch.float16}.get(choice, torch.bfloat16)
    if device.type == "cpu":
        return torch.float32
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native and checkpoint.config.dtype != torch.float16 else torch.float16


def _mixed_tokens(spec: DecoderSpec) -> int:
    return max(MIXED_STEP_FLOPS // (2 * spec.weights_per_token) // 256, 2) * 256


def gpu_pool_tokens(spare_bytes: int, slot_bytes: int) -> int:
    """Free memory varies a little between identical machines, whose workers should still
    advertise the same length. A small pool cannot spare the tokens that rounding takes."""
    tokens = max(spare_bytes // slot_bytes, 256)
    return tokens - tokens % GPU_POOL_STEP_TOKENS if tokens >= 8 * GPU_POOL_STEP_TOKENS else tokens


def _cpu_pool_tokens(slot_bytes: int, context_length: int) -> int:
    modest = min(CPU_POOL_BYTES // slot_bytes, 16 * context_length)
    return max(modest, min(CPU_MIN_POOL_TOKENS, context_length))


def _available_bytes(device: torch.device, fraction: float) -> int:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        ours = torch.cuda.memory_reserved(device) + GPU_CONTEXT_BYTES
        return min(free, int(total * fraction) - ours)
    return available_memory()


def _require_memory(weight_bytes: int, pool_bytes: int, available: int) -> None:
    if weight_bytes + pool_bytes > available:
        raise CommandError(
            f"Too little memory: the weights need {_size(weight_bytes)} and the KV cache "
            f"{_size(pool_bytes)}, but only {_size(max(available, 0))} is available. Use a smaller "
            "model or --dtype, lower --kv-cache-tokens or --context-length, or on a GPU raise "
            "--mem-fraction."
        )


def _size(num_bytes: int) -> str:
    return f"{num_bytes / 1e9:,.1f} GB" if num_bytes >= 1e9 else f"{num_bytes / 1e6:.0f} MB"

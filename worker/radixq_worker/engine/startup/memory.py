"""How much memory the KV cache needs, and how much the device has for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_worker.engine.kv_cache.sizing import max_length
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.startup.machine import available_memory
from radixq_worker.models.cache_spec import CacheGroup

MIB = 1 << 20
CPU_POOL_BYTES = 512 * MIB
CPU_MIN_POOL_TOKENS = 4096
# What PyTorch's allocator does not count: the CUDA context, libraries and kernels.
GPU_CONTEXT_BYTES = 1024 * MIB
GPU_MIN_POOL_TOKENS = 256
GPU_POOL_STEP_TOKENS = 1024


@dataclass(frozen=True)
class PoolSizer:
    """Every cache group gets the same number of slots. A prefix hit needs slots in all groups, so
    a smaller pool for windowed layers would shrink the prefix cache with it."""

    groups: Sequence[CacheGroup]
    itemsize: int
    limits: Capacity  # without pools

    @property
    def token_bytes(self) -> int:
        return sum(group.slot_bytes(self.itemsize) for group in self.groups)

    def capacity(self, kv_tokens: int) -> Capacity:
        specs, sizes = [group.spec for group in self.groups], (kv_tokens,) * len(self.groups)
        longest = max_length(specs, sizes, self.limits.context_length)
        return replace(self.limits, pool_sizes=sizes, max_length=longest)

    def cpu_tokens(self) -> int:
        context = self.limits.context_length
        modest = min(CPU_POOL_BYTES // self.token_bytes, 16 * context)
        return max(modest, min(CPU_MIN_POOL_TOKENS, context))

    def gpu_tokens(self, spare_bytes: int) -> int:
        """Free memory varies a little between identical machines, whose workers should still
        advertise the same length. So round down, unless the pool is too small to spare that."""
        tokens = max(spare_bytes // self.token_bytes, GPU_MIN_POOL_TOKENS)
        step = GPU_POOL_STEP_TOKENS
        return tokens - tokens % step if tokens >= 8 * step else tokens


def available_bytes(device: torch.device, fraction: float) -> int:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        ours = torch.cuda.memory_reserved(device) + GPU_CONTEXT_BYTES
        return min(free, int(total * fraction) - ours)
    return available_memory()


def require_memory(weight_bytes: int, pool_bytes: int, available: int) -> None:
    if weight_bytes + pool_bytes > available:
        raise CommandError(
            f"Too little memory: the weights need {format_size(weight_bytes)} and the KV cache "
            f"{format_size(pool_bytes)}, but only {format_size(max(available, 0))} is available. "
            "Use a smaller model or --dtype, lower --kv-cache-tokens or --context-length, or on a "
            "GPU raise --mem-fraction."
        )


def format_size(num_bytes: int) -> str:
    return f"{num_bytes / 1e9:,.1f} GB" if num_bytes >= 1e9 else f"{num_bytes / 1e6:.0f} MB"

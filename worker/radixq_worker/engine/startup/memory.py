"""How much memory the KV cache needs, and how much the device has for it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_worker.engine.kv_cache.sizing import max_length, pool_sizes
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
    """Sizes the pools of one model's cache groups. `limits` gives all else that they depend on."""

    groups: Sequence[CacheGroup]
    itemsize: int
    limits: Capacity

    def capacity(self, kv_tokens: int) -> Capacity:
        limits, specs = self.limits, [group.spec for group in self.groups]
        sizes = pool_sizes(specs, kv_tokens, limits.max_running, limits.max_batch_tokens)
        longest = max_length(specs, sizes, limits.context_length)
        return replace(limits, pool_sizes=sizes, max_length=longest)

    def num_bytes(self, kv_tokens: int) -> int:
        pools = zip(self.groups, self.capacity(kv_tokens).pool_sizes, strict=True)
        return sum(group.slot_bytes(self.itemsize) * size for group, size in pools)

    def cpu_tokens(self) -> int:
        context = self.limits.context_length
        modest = min(self._tokens_in(CPU_POOL_BYTES), 16 * context)
        return max(modest, min(CPU_MIN_POOL_TOKENS, context))

    def gpu_tokens(self, spare_bytes: int) -> int:
        """Free memory varies a little between identical machines, whose workers should still
        advertise the same length. So round down, unless the pool is too small to spare that."""
        tokens, step = max(self._tokens_in(spare_bytes), GPU_MIN_POOL_TOKENS), GPU_POOL_STEP_TOKENS
        return tokens - tokens % step if tokens >= 8 * step else tokens

    def _tokens_in(self, num_bytes: int) -> int:
        return bisect_right(range(1, num_bytes), num_bytes, key=self.num_bytes)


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

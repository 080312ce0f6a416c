"""How much memory the KV cache needs, and how much the device has for it."""

import logging
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from radixq_shared.errors import CommandError
from radixq_worker.engine.kv_cache.sizing import max_length, num_kept
from radixq_worker.engine.protocol import Capacity
from radixq_worker.machine import available_memory
from radixq_worker.models.cache_spec import CacheGroup, CacheSpec

log = logging.getLogger(__name__)

MIB = 1 << 20
MAX_POOL_TOKENS = (1 << 31) - 1  # slots are int32
CPU_POOL_BYTES = 512 * MIB
CPU_MIN_POOL_TOKENS = 4096
# What PyTorch's allocator does not count: the CUDA context, libraries and kernels.
GPU_CONTEXT_BYTES = 1024 * MIB
NCCL_BYTES = 1024 * MIB  # nor NCCL's kernels and buffers, for which this is an allowance
GPU_MIN_POOL_TOKENS = 256
GPU_POOL_STEP_TOKENS = 1024

# Beside full attention, windowed layers get at least this share of the slots, and some windows.
WINDOW_SHARE = 0.25
MIN_WINDOWS = 8

STATE_SHARE = 0.4  # the most that recurrent states take of the memory beside the weights
CPU_STATE_BYTES = 1024 * MIB
MIN_STATES = 4
EXTRA_SNAPSHOTS = 32  # beyond one for each row
RUNNING_SHARE = 0.8  # the most states that running sequences own. The rest are snapshots.


@dataclass(frozen=True)
class PoolSizer:
    """`kv_tokens` is the size of the first pool, and the others follow from it."""

    groups: Sequence[CacheGroup]
    limits: Capacity  # without pools
    state_slots: int = 0

    def with_states(self, spare_bytes: int) -> "PoolSizer":
        """Size the pool of recurrent states, given what the weights leave of the device's memory.
        Each running sequence needs a state, so this may lower `limits.max_running`."""
        state_bytes = sum(self._slot_bytes(group) for group in self.groups if group.spec.is_state)
        if not state_bytes:
            return self
        rows, budget = self.limits.max_running, int(spare_bytes * STATE_SHARE)
        if self.limits.device == "cpu":
            budget = min(budget, CPU_STATE_BYTES)
        slots = max(min(budget // state_bytes, 2 * rows + EXTRA_SNAPSHOTS), MIN_STATES)
        if (affordable := int(slots * RUNNING_SHARE)) < rows:
            log.info(
                "At most %d sequences run at once, not %d, because each has %s of recurrent state",
                *(affordable, rows, format_size(state_bytes)),
            )
        limits = replace(self.limits, max_running=min(rows, affordable))
        return PoolSizer(self.groups, limits, slots)

    def capacity(self, kv_tokens: int) -> Capacity:
        specs, sizes = [group.spec for group in self.groups], self._pool_sizes(kv_tokens)
        least_chunk = max(self.limits.bidirectional_tokens, 1)
        longest = max_length(specs, sizes, self.limits.context_length, least_chunk)
        return replace(self.limits, pool_sizes=sizes, max_length=longest)

    def trial_capacity(self) -> Capacity:
        """For a run that measures the largest step, and has pools for little else. Text alone
        fills its steps to the size that only an image can bring others to."""
        tokens = self.limits.max_step_tokens
        capacity = self.capacity(tokens + 2 * self.limits.max_running + self.limits.max_decodes)
        return replace(capacity, max_batch_tokens=tokens)

    def pool_bytes(self, kv_tokens: int) -> int:
        pools = zip(self.groups, self._pool_sizes(kv_tokens), strict=True)
        return sum(size * self._slot_bytes(group) for group, size in pools)

    def sequence_bytes(self, length: int) -> int:
        """What one running sequence of that length keeps in the cache."""
        return sum(num_kept(g.spec, length) * self._slot_bytes(g) for g in self.groups)

    def cpu_tokens(self) -> int:
        context = self.limits.context_length
        modest = min(self._tokens_within(CPU_POOL_BYTES + self.pool_bytes(0)), 16 * context)
        return max(modest, min(CPU_MIN_POOL_TOKENS, context))

    def gpu_tokens(self, spare_bytes: int) -> int:
        """Free memory varies a little between identical machines, whose workers should still
        advertise the same length. So round down, unless the pool is too small to spare that."""
        tokens = max(self._tokens_within(spare_bytes), GPU_MIN_POOL_TOKENS)
        step = GPU_POOL_STEP_TOKENS
        return tokens - tokens % step if tokens >= 8 * step else tokens

    def _pool_sizes(self, kv_tokens: int) -> tuple[int, ...]:
        return tuple(self._pool_size(group.spec, kv_tokens) for group in self.groups)

    def _pool_size(self, spec: CacheSpec, kv_tokens: int) -> int:
        if spec.is_state:
            return self.state_slots
        if not spec.window or self.groups[0].spec.window:
            return kv_tokens
        step = self.limits.max_batch_tokens + 2 * self.limits.max_running
        step += self.limits.bidirectional_tokens
        # Even the longest sequence has this share of its tokens in its window.
        share = max(WINDOW_SHARE, spec.window / self.limits.context_length)
        return min(max(int(kv_tokens * share), step + MIN_WINDOWS * spec.window), kv_tokens)

    def _slot_bytes(self, group: CacheGroup) -> int:
        return group.slot_bytes(self.limits.dtype, self.limits.has_fp8_cache)

    def _tokens_within(self, num_bytes: int) -> int:
        return bisect_right(range(1, MAX_POOL_TOKENS), num_bytes, key=self.pool_bytes)


def table_bytes(sizer: PoolSizer, bytes_per_position: int) -> int:
    """The model's rotary tables and the slot tables grow with the context, whatever the pools."""
    slot_tables = 4 * len(sizer.groups) * sizer.limits.max_running
    return sizer.limits.context_length * (bytes_per_position + slot_tables)


def uncounted_bytes(ranks: int) -> int:
    """What a rank takes of its GPU outside PyTorch's allocator. The GPU's free memory cannot tell,
    since other workers may share it."""
    return GPU_CONTEXT_BYTES + (NCCL_BYTES if ranks > 1 else 0)


def available_bytes(device: torch.device, fraction: float, ranks: int = 1) -> int:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        ours = torch.cuda.memory_reserved(device) + uncounted_bytes(ranks)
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

"""How much host memory the host tier gets, how its groups share it, and pinning it."""

import logging
import mmap
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from radixq_shared.errors import CommandError
from radixq_shared.settings import WorkerSettings
from radixq_worker import machine
from radixq_worker.engine.kv_cache.manager import PROMPT_TAIL
from radixq_worker.engine.parallel.group import ALONE, Group
from radixq_worker.engine.runner.host_pool import ALIGNMENT, buffer_bytes
from radixq_worker.engine.runner.transfer import pinned
from radixq_worker.engine.startup.memory import MAX_POOL_TOKENS, PoolSizer, format_size
from radixq_worker.models.cache_spec import CacheSpec

log = logging.getLogger(__name__)

GB = 10**9
# Pinned memory can be neither swapped nor reclaimed, so a default takes only a part of what is
# left once each GPU's worker has what it needs for itself.
WORKER_BYTES = 8 * GB
DEFAULT_SHARE = 0.25
MIN_DEFAULT_BYTES, MAX_DEFAULT_BYTES = 1 * GB, 16 * GB
MAX_DEFAULT_POOLS = 4  # times a KV cache whose size is given
# The groups share the memory as prefixes of this length would, each with two places to resume.
TYPICAL_PREFIX = 8192
HITS_PER_PREFIX = 2
MAX_THREADS = 8


def default_bytes(mem_fraction: float) -> int:
    """Workers that start together all see the same free memory, so each counts on one for every
    GPU. Those that share a GPU share its part, as they do its own memory."""
    each = machine.memory_per_gpu() * mem_fraction - WORKER_BYTES
    size = min(int(each * DEFAULT_SHARE), MAX_DEFAULT_BYTES)
    return size if size >= MIN_DEFAULT_BYTES else 0


class HostMemory:
    """Pinning takes seconds, so it runs in the background while the model loads."""

    def __init__(
        self, settings: WorkerSettings, sizer: PoolSizer, device: torch.device, group: Group = ALONE
    ) -> None:
        limits = sizer.limits
        self._is_default = settings.host_cache_gb is None
        self._num_ranks = settings.tensor_parallel_size
        self._slot_bytes = [g.slot_bytes(limits.dtype, limits.has_fp8_cache) for g in sizer.groups]
        self.pool_sizes: tuple[int, ...] = ()
        self._memory: Future[Tensor] | None = None
        if limits.reuses_prefixes and (num_bytes := _chosen_bytes(settings, sizer, device)):
            self.pool_sizes = self._divide(num_bytes, sizer)
        # No rank takes its part until all have measured what is free.
        self.pool_sizes = group.least(self.pool_sizes)
        if self.pool_sizes:
            thread = ThreadPoolExecutor(1, "pinning")
            self._memory = thread.submit(_allocate, self._num_bytes, device)
            thread.shutdown(wait=False)

    @property
    def device_bytes(self) -> int:
        return buffer_bytes(self._slot_bytes) if self.pool_sizes else 0

    def wait(self) -> Tensor | None:
        """Call it before capturing CUDA graphs, which another thread's pinning would disturb."""
        if not self._memory:
            return None
        size = format_size(self._num_bytes)
        try:
            memory = self._memory.result()
        except (OSError, RuntimeError) as error:
            if not self._is_default:
                message = f"Cannot pin {size} of host memory: {error}. Lower --host-cache-gb."
                raise CommandError(message) from error
            log.warning("There is no host cache, because %s cannot be pinned: %s", size, error)
            self.pool_sizes, self._memory = (), None
            return None
        size += " on each rank" if self._num_ranks > 1 else ""
        log.info("The host cache has %s, for %s tokens", size, f"{self.pool_sizes[0]:,}")
        return memory

    @property
    def _num_bytes(self) -> int:
        pools = zip(self.pool_sizes, self._slot_bytes, strict=True)
        return sum(size * each + ALIGNMENT for size, each in pools)

    def _divide(self, num_bytes: int, sizer: PoolSizer) -> tuple[int, ...]:
        length = min(TYPICAL_PREFIX, sizer.limits.context_length)
        slots = [_slots_of_prefix(group.spec, length) for group in sizer.groups]
        prefix_bytes = sum(n * each for n, each in zip(slots, self._slot_bytes, strict=True))
        sizes = tuple(min(n * num_bytes // prefix_bytes, MAX_POOL_TOKENS) for n in slots)
        if all(sizes):
            return sizes
        if self._is_default:
            return ()
        least = -(-prefix_bytes * self._num_ranks // min(slots) // 10**6) / 1000
        raise CommandError(f"For this model --host-cache-gb must be 0, or at least {least:g}.")


def _chosen_bytes(settings: WorkerSettings, sizer: PoolSizer, device: torch.device) -> int:
    if settings.host_cache_gb is None:
        size = default_bytes(settings.mem_fraction) if device.type == "cuda" else 0
        tokens = settings.kv_cache_tokens
        return min(size, MAX_DEFAULT_POOLS * sizer.pool_bytes(tokens)) if tokens else size
    size, available = int(settings.host_cache_gb * GB), machine.unclaimed_memory()
    if size > available:
        raise CommandError(
            f"--host-cache-gb asks for {format_size(size)}, but only {format_size(available)} of "
            "host memory is available."
        )
    return size // settings.tensor_parallel_size


def _slots_of_prefix(spec: CacheSpec, length: int) -> int:
    if spec.is_state:
        return HITS_PER_PREFIX
    return min(HITS_PER_PREFIX * (spec.window + PROMPT_TAIL), length) if spec.window else length


def _allocate(num_bytes: int, device: torch.device) -> Tensor:
    """PyTorch's own pinned allocator would round the size up to a power of two."""
    mapping = mmap.mmap(-1, num_bytes, flags=mmap.MAP_PRIVATE)
    pages = np.frombuffer(mapping, np.uint8)
    if device.type != "cuda":
        return torch.from_numpy(pages)
    for advice in ("MADV_HUGEPAGE", "MADV_DONTFORK"):
        with suppress(OSError):
            mapping.madvise(getattr(mmap, advice))
    # Most of the time goes on the first touch of each page, which the driver does on one core.
    threads = min(machine.usable_cores(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda part: part.fill(0), np.array_split(pages[:: mmap.PAGESIZE], threads)))
    with torch.cuda.device(device):
        return pinned(pages, device)

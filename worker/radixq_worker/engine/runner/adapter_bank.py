"""LoRA adapters: all of them in host memory, and on the device those that have a slot."""

import mmap
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radixq_shared.errors import CommandError, first_line
from radixq_worker.engine.plan import NewRow, StepPlan
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner.transfer import pinned, staged
from radixq_worker.kernels.lora import RANK_MULTIPLE, LoraBatch, LoraMatrices
from radixq_worker.models.layers.lora import LoraTargets
from radixq_worker.models.loading.adapter import StoredAdapter, loading_bytes

# What adapters must leave free of a GPU, for the graphs and kernels that are loaded for them.
SPARE_GPU_BYTES = 1 << 30


def _require_host_memory(needed: int, held: int, limit: int) -> None:
    if held + needed > limit:
        raise CommandError(
            f"Loading it takes {needed / 1e6:,.0f} MB of host memory, but adapters may have only "
            f"{limit / 1e6:,.0f} MB, and have {held / 1e6:,.0f} MB already. Remove an adapter, or "
            "give the worker more memory."
        )


class _HostAdapter:
    """Its matrices lie in one block, so that one copy brings them to the device."""

    def __init__(
        self,
        whole: Mapping[str, LoraMatrices],
        targets: LoraTargets,
        device: torch.device,
        dtype: torch.dtype,
        require_room: Callable[[int], None],
    ) -> None:
        """`require_room` gets the block's size before it is allocated."""
        # Checked before they are sliced, so that every rank comes to the same verdict.
        if not all(each.to(dtype).isfinite().all() for pair in whole.values() for each in pair):
            raise CommandError(f"Its weights are not all finite in {dtype}.")
        matrices = {name: targets.own_part(name, pair) for name, pair in whole.items()}
        self.layout, size = np.zeros((len(targets.shapes), 3), np.int64), 0
        for entry, (name, (outputs, inputs)) in zip(
            self.layout, targets.shapes.items(), strict=True
        ):
            if name in matrices:
                rank = -(-len(matrices[name].a) // RANK_MULTIPLE) * RANK_MULTIPLE
                entry[:] = size, size + rank * inputs, rank
                size += rank * (inputs + outputs)
        require_room(size)
        self._pages = pinned(np.frombuffer(mmap.mmap(-1, size * dtype.itemsize), np.uint8), device)
        self.block = self._pages.view(dtype)
        for name, (a_start, b_start, rank) in zip(
            targets.shapes, self.layout.tolist(), strict=True
        ):
            if rank:
                a, b = matrices[name]
                self.block[a_start:][: a.numel()] = a.flatten()
                self.block[b_start:][: len(b) * rank].view(-1, rank)[:, : len(a)] = b


class AdapterBank:
    """The scheduler gives adapters their slots. Until one is loaded, this takes no memory but
    that of its tables."""

    def __init__(
        self,
        targets: LoraTargets,
        limits: Capacity,
        device: torch.device,
        dtype: torch.dtype,
        host_limit: Callable[[int], int],
    ) -> None:
        """`host_limit` gives the most bytes that adapters may take, from those that they have."""
        self._host_limit = host_limit
        self._targets, self._device, self._dtype = targets, device, dtype
        self._max_slots = slots = limits.adapter_slots
        self._loaded: dict[str, _HostAdapter] = {}  # by digest
        self._placed: dict[int, str] = {}  # by slot
        # The device's buffers, each large enough for any of the adapters: by slot, and unused.
        self._memory: dict[int, Tensor] = {}
        self._spare: list[Tensor] = []
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        # A step with adapters also stores the gate and up projections, which the base fuses.
        widest = max((outputs for outputs, _ in targets.shapes.values()), default=0)
        self._spare_bytes = SPARE_GPU_BYTES + 2 * widest * limits.max_step_tokens * dtype.itemsize
        self._addresses = torch.zeros(slots + 1, dtype=torch.int64, device=device)
        self._layout = self._addresses.new_zeros(slots + 1, len(targets.shapes), 3)
        self._row_slots = np.zeros(limits.max_running + 1, np.int64)  # the spare row has none
        self._device_row_slots = self._addresses.new_zeros(len(self._row_slots))

    @property
    def digests(self) -> list[str]:
        return list(self._loaded)

    def load(self, folder: Path, digest: str | None = None) -> None:
        """Raises `CommandError`, and changes nothing, if the adapter cannot be served."""
        if digest in self._loaded:
            return
        held, loading = self._host_bytes, loading_bytes(folder)
        limit = self._host_limit(held)
        _require_host_memory(loading, held, limit)
        stored = StoredAdapter.read(folder)
        if digest not in (None, stored.digest):
            raise CommandError(f"The files in {folder} have changed.")
        if stored.digest not in self._loaded:
            adapter = self._to_host(
                stored, lambda size: _require_host_memory(loading + self._growth(size), held, limit)
            )
            self._reserve(len(self._loaded) + 1, len(adapter.block))
            self._loaded[stored.digest] = adapter

    def unload(self, digest: str) -> None:
        """No sequence may be using it."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # it may still be fetching the adapter
        self._loaded.pop(digest, None)
        for slot in [slot for slot, placed in self._placed.items() if placed == digest]:
            del self._placed[slot]
            self._spare.append(self._memory.pop(slot))
        del self._spare[len(self._loaded) - len(self._memory) :]

    def vacate(self) -> None:
        """Empty every slot, for another scheduler."""
        self._spare += self._memory.values()
        self._memory.clear()
        self._placed.clear()

    def prepare(self, plan: StepPlan) -> bool:
        """Bring the step's adapters to the device, and say whether it has any."""
        if not self._loaded:
            self._row_slots[:] = 0
            return False
        for new in plan.new_rows:
            self._admit(new)
        if not self._row_slots[plan.rows].any():
            return False
        self._device_row_slots.copy_(staged(self._row_slots, self._device), non_blocking=True)
        return True

    def applying(self, rows: Tensor) -> AbstractContextManager[None]:
        """Within the block, the model gives each token its row's adapter."""
        slots = self._device_row_slots.index_select(0, rows)
        return self._targets.applying(LoraBatch(slots, self._memory, self._addresses, self._layout))

    @property
    def _buffers(self) -> list[Tensor]:
        return [*self._memory.values(), *self._spare]

    @property
    def _buffer_size(self) -> int:
        return max(map(len, self._buffers), default=0)

    @property
    def _host_bytes(self) -> int:
        blocks = [adapter.block for adapter in self._loaded.values()]
        return sum(each.nbytes for each in (*blocks, *self._buffers) if each.is_cpu)

    def _growth(self, size: int) -> int:
        """The host's bytes for one more adapter of that size. A CPU's buffers are among them."""
        if self._device.type == "cpu":
            count, each = self._missing_buffers(len(self._loaded) + 1, size)
            size += count * each
        return size * self._dtype.itemsize

    def _to_host(self, stored: StoredAdapter, require_room: Callable[[int], None]) -> _HostAdapter:
        try:
            matrices = stored.matrices(self._targets.whole_shapes)
            return _HostAdapter(matrices, self._targets, self._device, self._dtype, require_room)
        except CommandError:
            raise
        except Exception as error:  # or every engine in the fleet would crash on it at once
            raise CommandError(f"Its weights cannot be used: {first_line(error)}") from error

    def _admit(self, new: NewRow) -> None:
        slot, digest = new.adapter or (0, "")
        self._row_slots[new.row] = slot
        if slot and self._placed.get(slot) != digest:
            self._place(slot, digest)

    def _place(self, slot: int, digest: str) -> None:
        """The device runs this after any earlier step that used the slot."""
        adapter, self._placed[slot] = self._loaded[digest], digest
        if slot not in self._memory:
            self._memory[slot] = self._spare.pop()
        memory = self._memory[slot]
        memory[: len(adapter.block)].copy_(adapter.block, non_blocking=True)
        self._addresses[slot].fill_(memory.data_ptr())
        self._layout[slot].copy_(staged(adapter.layout, self._device), non_blocking=True)

    def _reserve(self, adapters: int, size: int) -> None:
        """Take the device's memory now, so that no step can run out of it."""
        new = self._allocate(*self._missing_buffers(adapters, size))
        if size <= self._buffer_size:
            self._spare += new
            return
        self._spare = new
        self._memory.clear()
        for slot, digest in self._placed.items():
            self._place(slot, digest)

    def _missing_buffers(self, adapters: int, size: int) -> tuple[int, int]:
        """Their number and size. A larger adapter than any before needs them all anew."""
        count = min(adapters, self._max_slots)
        if size <= self._buffer_size:
            return count - len(self._buffers), self._buffer_size
        return count, size

    def _allocate(self, count: int, size: int) -> list[Tensor]:
        if not count or self._stream is None:
            # Pages that have never been written would still count as free.
            return [torch.zeros(size, dtype=self._dtype) for _ in range(count)]
        needed = count * size * self._dtype.itemsize + self._spare_bytes
        free, _ = torch.cuda.mem_get_info(self._device)
        if needed > free:
            raise CommandError(
                f"It needs {needed / 1e6:,.0f} MB of the GPU's memory, but {free / 1e6:,.0f} MB is "
                "free. Lower --max-loras or --mem-fraction."
            )
        # PyTorch caches memory for each stream. On that of the steps, these would take what the
        # largest step needs, and `free` would not show it. They are still used only on that one.
        with torch.cuda.stream(self._stream):
            return [torch.empty(size, dtype=self._dtype, device=self._device) for _ in range(count)]

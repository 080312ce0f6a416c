"""CUDA graphs for small steps, which would otherwise be bound by kernel launches."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_worker.engine.kv_cache.shared_prefixes import GROUP_CAPACITY, max_groups
from radixq_worker.engine.plan import Layout, aligned, column_count
from radixq_worker.engine.runner.transfer import staged
from radixq_worker.kernels import ForwardBatch, SharedPrefixes

MAX_CHUNKS = 31
DECODE_SIZES = (1, 2, 4, *range(8, 64, 8), *range(64, 256, 16), *range(256, 4096, 64))
MIXED_SIZES = (32, *range(64, 512, 64), *range(512, 1024, 128), *range(1024, 2049, 256))


class Forward(NamedTuple):
    """A forward pass in two halves, between which image features can be put into `planes`."""

    planes: Tensor  # [planes, tokens, hidden]: the residual stream, then what layers add to it
    rows: Tensor
    embed: Callable[[], object]  # fills them
    decode: Callable[[], object]  # turns the first into hidden states


class CudaGraphs:
    """A graph for each of a ladder of sizes, with prefills and without, and likewise with shared
    prefixes. All read the same buffers, and a step is padded to the next size up."""

    def __init__(
        self,
        bind: Callable[[Tensor, ForwardBatch, Tensor], Forward],
        embeddings: Tensor,
        slot_table: Tensor,
        spare_slot: int,
        max_batch_tokens: int,
        planes: int,
        with_axes: bool,
    ) -> None:
        rows = len(slot_table) - 1
        self._sizes = {
            False: [*(size for size in DECODE_SIZES if size < rows), rows],
            True: [size for size in MIXED_SIZES if size < 2 * max_batch_tokens],
        }
        width = aligned(max(rows, *MIXED_SIZES))
        # Padding tokens write to the spare slot and row, and attention skips them.
        self._blank = np.zeros((column_count(with_axes) + 1, width), np.int32)
        self._blank[2], self._blank[3] = spare_slot, rows
        # The layout's columns, and then its chunk starts, so that one copy brings them all.
        self._inputs = torch.from_numpy(self._blank).to(slot_table.device, copy=True)
        self._lengths = slot_table.new_zeros(rows)
        self._groups = slot_table.new_full((max_groups(rows), GROUP_CAPACITY), -1)
        self._planes = embeddings.new_zeros(planes, width, embeddings.shape[1])
        self._slot_table = slot_table
        self._with_axes = with_axes
        self._forwards: dict[tuple[int, bool, bool], Forward] = {}

        kinds = [
            (size, mixed, shared)
            for mixed, sizes in self._sizes.items()
            for size in sizes
            for shared in (False, True)
        ]
        capture = _Capture()
        for kind in sorted(kinds, reverse=True):  # the largest first: the rest fit in its memory
            size = kind[0]
            x, rows_of, embed, decode = bind(
                self._inputs[0, :size], self._batch(*kind), self._planes[:, :size]
            )
            self._forwards[kind] = Forward(x, rows_of, capture(embed), capture(decode))

    def prepare(self, layout: Layout) -> Forward | None:
        """Load a step into the buffers, unless it is too large for any graph."""
        mixed = layout.num_chunks > 0
        sizes = self._sizes[mixed]
        rung = bisect_left(sizes, layout.num_tokens)
        if rung == len(sizes) or layout.num_chunks > MAX_CHUNKS:
            return None
        inputs = self._blank.copy()
        inputs[:-1, : layout.num_tokens] = layout.columns
        inputs[-1, : MAX_CHUNKS + 1] = layout.num_tokens
        inputs[-1, : layout.num_chunks + 1] = layout.chunk_starts
        self._inputs.copy_(staged(inputs, self._inputs.device), non_blocking=True)
        if layout.groups:
            _fill(self._lengths, 0, layout.groups.lengths)
            _fill(self._groups, -1, layout.groups.groups)
        return self._forwards[sizes[rung], mixed, layout.groups is not None]

    def _batch(self, size: int, mixed: bool, shared: bool) -> ForwardBatch:
        _, positions, slots, rows = self._inputs[:4, :size]
        decodes = min(size, len(self._lengths))
        starts = self._inputs[-1, : MAX_CHUNKS + 1 if mixed else 1]
        groups = SharedPrefixes(self._lengths[:decodes], self._groups[: max_groups(decodes)])
        return ForwardBatch(
            positions,
            slots,
            rows,
            self._slot_table,
            decodes,
            starts,
            shared=groups if shared else None,
            mrope_positions=self._inputs[4:-1, :size] if self._with_axes else None,
        )


class _Capture:
    """Captures graphs that share one pool of memory."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        torch.cuda.synchronize()

    def __call__(self, work: Callable[[], object]) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            work()  # compiling cannot be captured
            graph.capture_begin(self._pool)
            work()
            graph.capture_end()
        self._stream.synchronize()
        return graph.replay


def _fill(buffer: Tensor, blank: int, data: NDArray[np.int32]) -> None:
    padded = np.full(buffer.shape, blank, np.int32)
    padded[tuple(map(slice, data.shape))] = data
    buffer.copy_(staged(padded, buffer.device), non_blocking=True)

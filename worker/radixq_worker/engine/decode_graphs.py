"""CUDA graphs for steps that only decode, which would otherwise be bound by kernel launches."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_worker.engine.prefix_groups import GROUP_CAPACITY, PrefixGroups, max_groups
from radixq_worker.engine.transfer import staged
from radixq_worker.kernels import SharedPrefixes

Decode = Callable[[Tensor, SharedPrefixes | None, int], Tensor]


class DecodeGraphs:
    """Two graphs for each of a ladder of batch sizes: with shared prefixes, and without."""

    def __init__(
        self, decode: Decode, padding: tuple[int, ...], max_size: int, device: torch.device
    ) -> None:
        ladder = [1, 2, 4, *range(8, 64, 8), *range(64, 256, 16), *range(256, max_size, 64)]
        self._sizes = [*(size for size in ladder if size < max_size), max_size]
        self._device = device
        width = max_size + -max_size % 4
        self._blank = np.tile(np.array(padding, np.int32)[:, None], width)
        self._inputs = torch.from_numpy(self._blank).to(device)
        self._lengths = self._inputs.new_zeros(width)
        self._groups = self._inputs.new_full((max_groups(max_size), GROUP_CAPACITY), -1)
        self._graphs: dict[tuple[int, bool], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for size in reversed(self._sizes):  # the largest first, so the rest fit in its memory
                groups = SharedPrefixes(self._lengths[:size], self._groups[: max_groups(size)])
                for shared in (None, groups) if size > 1 else (None,):
                    decode(self._inputs, shared, size)  # compiling cannot be captured
                    graph = torch.cuda.CUDAGraph()
                    graph.capture_begin(pool)
                    hidden = decode(self._inputs, shared, size)
                    graph.capture_end()
                    self._graphs[size, shared is not None] = graph, hidden
        stream.synchronize()

    def replay(
        self, columns: NDArray[np.int32], groups: PrefixGroups | None
    ) -> tuple[Tensor, Tensor]:
        """Each token's hidden state and row. They last until the next replay."""
        tokens = columns.shape[1]
        self._fill(self._inputs, self._blank, columns)
        if groups:
            self._fill(self._lengths, 0, groups.lengths)
            self._fill(self._groups, -1, groups.groups)
        size = self._sizes[bisect_left(self._sizes, tokens)]
        graph, hidden = self._graphs[size, groups is not None]
        graph.replay()
        return hidden[:tokens], self._inputs[3, :tokens]

    def _fill(
        self, buffer: Tensor, blank: NDArray[np.int32] | int, data: NDArray[np.int32]
    ) -> None:
        padded = np.full(buffer.shape, blank, np.int32)
        padded[tuple(map(slice, data.shape))] = data
        buffer.copy_(staged(padded, self._device), non_blocking=True)

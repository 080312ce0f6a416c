"""CUDA graphs for small steps, which would otherwise be bound by kernel launches."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radixq_worker.engine.plan import GROUP_CAPACITY, Ints, StepPlan, max_groups
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner.adapter_bank import AdapterBank
from radixq_worker.engine.runner.forward_pass import ForwardBuilder, ForwardPass
from radixq_worker.engine.runner.transfer import staged
from radixq_worker.kernels import SharedPrefixes

MAX_CHUNKS = 31
# In a mixture, padding reads experts of its own, so the smallest sizes have none.
DECODE_SIZES = (*range(1, 7), *range(8, 64, 8), *range(64, 256, 16), *range(256, 4096, 64))
MIXED_SIZES = (32, *range(64, 512, 64), *range(512, 1024, 128), *range(1024, 2049, 256))


class GraphKey(NamedTuple):
    tokens: int
    has_prefills: bool
    has_shared_prefixes: bool
    has_adapters: bool


class CudaGraphs:
    """A graph for each key. All read the same buffers, and a step is padded to the next size.

    An engine that starts with no adapter captures each graph with adapters when it is needed."""

    def __init__(
        self, builder: ForwardBuilder, capacity: Capacity, adapters: AdapterBank | None
    ) -> None:
        decodes, device = capacity.max_decodes, builder.device
        self._builder, self._adapters = builder, adapters
        self._sizes = {  # by `has_prefills`
            False: [*(size for size in DECODE_SIZES if size < decodes), decodes],
            True: [size for size in MIXED_SIZES if size < 2 * capacity.max_step_tokens],
        }
        # The chunk starts follow the columns, so that one copy brings them all.
        columns = builder.blank_columns(max(decodes, *MIXED_SIZES))
        self._blank = np.pad(columns, ((0, 1), (0, 0)))
        self._inputs = torch.from_numpy(self._blank).to(device, copy=True)
        self._shared = SharedPrefixes(
            self._inputs.new_zeros(decodes),
            self._inputs.new_full((max_groups(decodes), GROUP_CAPACITY), -1),
        )
        self._embeds = builder.empty_embeds(columns.shape[1]).zero_()
        self._passes: dict[GraphKey, ForwardPass] = {}

        keys = [
            GraphKey(size, has_prefills, has_shared_prefixes, has_adapters)
            for has_prefills, sizes in self._sizes.items()
            for size in sizes
            for has_shared_prefixes in (False, True)
            for has_adapters in {False, bool(adapters and adapters.digests)}
        ]
        self._capture = Capture()
        for key in sorted(keys, reverse=True):  # the largest first: the rest fit in its memory
            self._add(key)

    def load(self, plan: StepPlan, has_adapters: bool) -> ForwardPass | None:
        """Copy a step into the buffers, unless it is too large for any graph."""
        tokens, chunks = len(plan.token_ids), len(plan.chunk_starts) - 1
        sizes = self._sizes[chunks > 0]
        index = bisect_left(sizes, tokens)
        if index == len(sizes) or chunks > MAX_CHUNKS:
            return None
        key = GraphKey(sizes[index], chunks > 0, plan.shared_prefixes is not None, has_adapters)
        if key not in self._passes:
            self._clear()
            self._add(key)
        inputs = self._blank.copy()
        self._builder.write_columns(plan, inputs)
        inputs[-1, : MAX_CHUNKS + 1] = tokens
        inputs[-1, : chunks + 1] = plan.chunk_starts
        self._inputs.copy_(staged(inputs, self._inputs.device), non_blocking=True)
        if groups := plan.shared_prefixes:
            _fill(self._shared.lengths, 0, groups.lengths)
            _fill(self._shared.groups, -1, groups.groups)
        return self._passes[key]

    def _clear(self) -> None:
        """A capture runs its pass once, which must not repeat the last step."""
        self._inputs.copy_(torch.from_numpy(self._blank))
        self._shared.lengths.zero_()
        self._shared.groups.fill_(-1)

    def _add(self, key: GraphKey) -> None:
        eager = self._bind(key)
        embed, run_layers = self._capture(eager.embed), self._capture(eager.run_layers)
        self._passes[key] = eager._replace(embed=embed, run_layers=run_layers)

    def _bind(self, key: GraphKey) -> ForwardPass:
        lengths, groups = self._shared
        decodes = min(key.tokens, len(lengths))
        shared = SharedPrefixes(lengths[:decodes], groups[: max_groups(decodes)])
        return self._builder.bind(
            self._inputs[:-1, : key.tokens],
            self._inputs[-1, : MAX_CHUNKS + 1 if key.has_prefills else 1],
            decodes,
            shared if key.has_shared_prefixes else None,
            self._embeds[:, : key.tokens],
            self._adapters if key.has_adapters else None,
        )


class Capture:
    """Captures graphs that share one pool of memory."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, work: Callable[[], object]) -> Callable[[], object]:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            work()  # compiling cannot be captured
            # NCCL's watchdog, in another thread, goes on querying its events meanwhile.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            work()
            graph.capture_end()
        self._stream.synchronize()
        return graph.replay


def _fill(buffer: Tensor, blank: int, data: Ints) -> None:
    padded = np.full(buffer.shape, blank, np.int32)
    padded[tuple(map(slice, data.shape))] = data
    buffer.copy_(staged(padded, buffer.device), non_blocking=True)

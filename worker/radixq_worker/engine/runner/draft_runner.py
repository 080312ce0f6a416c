"""Runs a draft model. It follows every forward pass of the target, and drafts before some.

Its keys and values are in tensors of its own, but at the slots of the target's first cache group.
So the radix tree shares and evicts them with the target's, and a rollback needs nothing more.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_worker.engine.plan import DRAFTED, PENDING, NewRow, StepPlan
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner import cuda_graphs
from radixq_worker.engine.runner.kv_pool import KVPool, empty_cache
from radixq_worker.engine.runner.sampler import Sampler, Shifts
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.kernels import ForwardBatch, Kernels
from radixq_worker.models.cache_spec import cache_groups
from radixq_worker.models.drafters.interface import DraftModel
from radixq_worker.models.interface import LayerCache, Model

# The columns of a pass's inputs. The position is followed by any three for mRoPE, and `_COUNT`
# begins with the number of rows.
_ROWS, _SLOTS, _COUNT, _POSITION = range(4)

Indices = NDArray[np.int64]  # of a step's tokens


class DraftRunner:
    def __init__(
        self,
        model: DraftModel,
        target: Model,
        kernels: Kernels,
        pool: KVPool,
        sampler: Sampler,
        outcomes: Tensor,
        capacity: Capacity,
    ) -> None:
        assert capacity.speculation
        rows, depth = capacity.speculation.max_rows, capacity.speculation.max_drafts + 1
        self.model = model
        self._kernels = kernels
        self._sampler = sampler
        self._last_tokens, self._accepted = outcomes
        self._uses_mrope = target.uses_mrope
        self._table = pool.slot_tables[0]
        self._layer_of_table = cache_groups(target.cache_specs)[0].layers[0]
        size = capacity.kv_tokens + 1
        self._tensors = [
            empty_cache(s, (size,), capacity, target.device) for s in model.cache_specs
        ]
        pool.tensors[0] += [each[None] for layer in self._tensors for each in layer]

        # A pass reads and writes only these, so that a CUDA graph can capture it.
        self._blank = np.zeros((_POSITION + 1 + 3 * target.uses_mrope, rows + -rows % 4), np.int32)
        self._blank[_ROWS], self._blank[_SLOTS] = pool.spare_row, pool.spare_slots[0]
        self._inputs = torch.from_numpy(self._blank).to(target.device, copy=True)
        self._token_ids = self._inputs.new_zeros(rows)
        self._features = self._inputs.new_zeros(rows, model.feature_size, dtype=target.dtype)
        self._logits = self._features.new_full((rows, target.vocab_size), -torch.inf)
        self._sizes = [*(size for size in cuda_graphs.DECODE_SIZES if size < rows), rows]
        self._graphs: dict[int, Callable[[], object]] = {}
        # The features of each row's last positions, as far back as a rollback can go.
        self._ring = self._features.new_zeros(capacity.max_running + 1, depth, model.feature_size)

    def admit(self, new: NewRow) -> None:
        """The cache does not keep features, so the token after a prefix hit gets zeros."""
        self._ring[new.row].zero_()

    @torch.inference_mode()
    def capture_graphs(self) -> None:
        capture = cuda_graphs.Capture()
        self._graphs = {size: capture(partial(self._pass, size)) for size in self._sizes[::-1]}

    def forward(
        self, x: Tensor, caches: Sequence[LayerCache], deepstack_embeds: Sequence[Tensor] = ()
    ) -> None:
        """The target's `forward`, after which the draft model caches the same tokens."""
        batch, embeds = caches[self._layer_of_table].batch, x.clone()
        features = self.model.run_target(x, caches, deepstack_embeds)
        before = self._kernels.shift_features(features, self._ring, batch.rows, batch.positions)
        self.model.store(embeds, before, self._caches(replace(batch, last_visible=None, memo={})))

    def draft(self, plan: StepPlan, token_ids: Tensor) -> None:
        """Replace each `DRAFTED` in the plan's tokens on the device. A draft is sampled with the
        noise that the target will use, so the two agree as often as their logits allow."""
        is_drafted = np.append(plan.token_ids == DRAFTED, False)
        firsts, lasts = np.flatnonzero(is_drafted[1:] != is_drafted[:-1]).reshape(-1, 2).T
        # The longest first, so that each row keeps its place as others drop out.
        order = np.argsort(firsts - lasts, kind="stable")
        firsts, counts = firsts[order], (lasts - firsts)[order]
        if not len(firsts):
            return
        # For each pass, the indices of the tokens that it reads.
        passes = [firsts[counts > depth] + depth for depth in range(counts[0])]
        inputs = self._inputs_of(plan, passes)
        self._begin(inputs[0, :, : len(firsts)], token_ids[upload(firsts, token_ids.device)])
        options, keys = self._noise(plan, firsts, inputs[:, _ROWS, : len(firsts)])
        drafts = []
        for depth, count in enumerate(map(len, passes)):
            self._inputs.copy_(inputs[depth])
            if self._graphs:
                self._graphs[self._sizes[bisect_left(self._sizes, count)]]()
            else:
                self._pass(count)
            noise = options[depth, :count], keys[depth, :count]
            drafts.append(self._kernels.sample(self._logits[:count], *noise))
            self._token_ids[:count] = drafts[-1]
        targets = upload(np.concatenate(passes) + 1, token_ids.device)
        token_ids.index_copy_(0, targets, torch.cat(drafts))

    def _inputs_of(self, plan: StepPlan, passes: list[Indices]) -> Tensor:
        """`[passes, columns, rows]`. The passes' slots enter the table, too."""
        columns = np.repeat(self._blank[None], len(passes), axis=0)
        for depth, indices in enumerate(passes):
            own = columns[depth, :, : len(indices)]
            own[_ROWS], own[_SLOTS] = plan.rows[indices], plan.slots[0, indices]
            own[_COUNT], own[_POSITION] = len(indices), plan.positions[indices]
            if plan.mrope_positions is not None:
                own[_POSITION + 1 :] = plan.mrope_positions[:, indices]
        inputs = upload(columns, self._inputs.device)
        if plan.max_shift:
            inputs[:, _POSITION:].add_(self._accepted[inputs[:, _ROWS, None]])
        self._table[inputs[:, _ROWS], inputs[:, _POSITION]] = inputs[:, _SLOTS]
        return inputs

    def _begin(self, inputs: Tensor, token_ids: Tensor) -> None:
        """The first pass reads each row's own token, and the target's features from before it."""
        rows, own = inputs[_ROWS], slice(len(token_ids))
        sampled = self._last_tokens.index_select(0, rows)
        torch.where(token_ids == PENDING, sampled, token_ids, out=self._token_ids[own])
        self._features[own] = self._ring[rows, (inputs[_POSITION] - 1) % self._ring.shape[1]]

    def _noise(self, plan: StepPlan, firsts: Indices, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The options and noise keys, by pass and row."""
        depths = np.arange(1, len(rows) + 1, dtype=np.int32)[:, None]
        positions = (plan.positions[firsts] + depths).ravel()
        shifts = Shifts(self._accepted, rows.flatten(), plan.max_shift) if plan.max_shift else None
        options, keys = self._sampler.noise(
            np.tile(plan.rows[firsts], len(rows)), positions, shifts
        )
        return options.view(*rows.shape, -1), keys.view(rows.shape)

    def _pass(self, size: int) -> None:
        inputs, features = self._inputs[:, :size], self._features[:size]
        batch = ForwardBatch(
            positions=inputs[_POSITION],
            slots=inputs[_SLOTS],
            rows=inputs[_ROWS],
            slot_table=self._table,
            max_decodes=size,
            chunk_starts=inputs[_COUNT, :1],
            mrope_positions=inputs[_POSITION + 1 :] if self._uses_mrope else None,
            token_ids=self._token_ids[:size],
        )
        features.copy_(self.model.predict(features, self._caches(batch), self._logits[:size]))

    def _caches(self, batch: ForwardBatch) -> list[LayerCache]:
        return [LayerCache(tensors, batch) for tensors in self._tensors]

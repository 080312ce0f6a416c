"""A forward pass bound to its input tensors, which a CUDA graph can capture."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radixq_worker.engine.plan import PENDING, Ints, StepPlan
from radixq_worker.engine.runner.adapter_bank import AdapterBank
from radixq_worker.engine.runner.kv_pool import KVPool
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.kernels import ForwardBatch, SharedPrefixes
from radixq_worker.models.interface import LayerCache, Model

# A model's `forward`, with any work of a draft model that follows it.
Forward = Callable[[Tensor, Sequence[LayerCache], Sequence[Tensor]], None]


class ForwardPass(NamedTuple):
    """It has two halves, so that image features can be put into `embeds` between them."""

    embeds: Tensor  # [planes, tokens, hidden]: the input embeddings, then any for DeepStack
    token_ids: Tensor
    rows: Tensor
    shift: Callable[[Tensor], None]  # adds an amount for each row to its tokens' positions
    embed: Callable[[], object]  # fills `embeds`
    run_layers: Callable[[], object]  # turns `embeds[0]` into hidden states


class ForwardBuilder:
    """All that is known of each token goes to the device in one array of *columns*: its id,
    position and row, its slot in each cache group, any mRoPE positions and, with bidirectional
    images, the last position that it sees."""

    def __init__(
        self,
        model: Model,
        forward: Forward,
        pool: KVPool,
        last_tokens: Tensor,
        planes: int,
        is_bidirectional: bool,
    ) -> None:
        self.device = model.device
        self._model = model
        self._forward = forward
        self._pool = pool
        self._last_tokens = last_tokens
        self._planes = planes
        self._slots = slice(3, 3 + len(pool.slot_tables))
        self._mrope = slice(self._slots.stop, self._slots.stop + 3 * model.uses_mrope)
        self._last_visible = self._mrope.stop if is_bidirectional else None
        self._num_columns = self._mrope.stop + is_bidirectional

    def blank_columns(self, tokens: int) -> Ints:
        """Padding tokens. They write to the spare row and slots, and attention skips them."""
        # Triton would compile a kernel again for a column that does not start on 16 bytes.
        columns = np.zeros((self._num_columns, tokens + -tokens % 4), np.int32)
        columns[2] = self._pool.spare_row
        columns[self._slots].T[:] = self._pool.spare_slots
        return columns

    def write_columns(self, plan: StepPlan, columns: Ints) -> None:
        own = columns[:, : len(plan.token_ids)]
        own[0], own[1], own[2] = plan.token_ids, plan.positions, plan.rows
        own[self._slots] = plan.slots
        if plan.mrope_positions is not None:
            own[self._mrope] = plan.mrope_positions
        if self._last_visible:
            for each in plan.images:
                own[self._last_visible, each.target] = each.image.end - 1

    def empty_embeds(self, tokens: int) -> Tensor:
        shape = self._planes, tokens, self._model.hidden_size
        return torch.empty(shape, dtype=self._model.dtype, device=self.device)

    def eager(self, plan: StepPlan, adapters: AdapterBank | None) -> ForwardPass:
        tokens, groups = len(plan.token_ids), plan.shared_prefixes
        columns = self.blank_columns(tokens)
        self.write_columns(plan, columns)
        return self.bind(
            upload(columns, self.device)[:, :tokens],
            upload(plan.chunk_starts, self.device),
            int(plan.chunk_starts[0]),
            SharedPrefixes(*(upload(array, self.device) for array in groups)) if groups else None,
            self.empty_embeds(tokens),
            adapters,
        )

    def bind(
        self,
        columns: Tensor,
        chunk_starts: Tensor,
        max_decodes: int,
        shared: SharedPrefixes | None,
        embeds: Tensor,
        adapters: AdapterBank | None,
    ) -> ForwardPass:
        """Without `adapters`, the pass is the base model's."""
        token_ids, positions, rows = columns[:3]
        batch_of_group = partial(
            ForwardBatch,
            positions=positions,
            rows=rows,
            max_decodes=max_decodes,
            chunk_starts=chunk_starts,
            shared=shared,
            mrope_positions=columns[self._mrope] if self._model.uses_mrope else None,
            last_visible=columns[self._last_visible] if self._last_visible else None,
            token_ids=token_ids,
        )
        batches = [
            batch_of_group(slots=slots, slot_table=table)
            for slots, table in zip(columns[self._slots], self._pool.slot_tables, strict=True)
        ]
        x, *deepstack_embeds = embeds.unbind()
        caches = self._pool.layer_caches(batches)

        def shift(by_row: Tensor) -> None:
            amounts = by_row.index_select(0, rows)
            positions.add_(amounts)
            if self._model.uses_mrope:
                columns[self._mrope] += amounts

        def embed() -> None:
            for batch in batches:
                batch.slot_table[rows, positions] = batch.slots
            sampled = self._last_tokens.index_select(0, rows)
            torch.where(token_ids == PENDING, sampled, token_ids, out=token_ids)
            self._model.embed(token_ids, out=x)
            if deepstack_embeds:
                embeds[1:].zero_()  # text gets none

        def run_layers() -> None:
            for batch in batches:
                batch.memo.clear()  # a graph's trial run must leave nothing for its capture
            with adapters.applying(rows) if adapters else nullcontext():
                self._forward(x, caches, deepstack_embeds)

        return ForwardPass(embeds, token_ids, rows, shift, embed, run_layers)

"""Runs a step's forward pass: one flat batch of tokens, in a CUDA graph if there is one for it."""

from collections.abc import Sequence as Items
from functools import partial

import numpy as np
import torch
from torch import Tensor

from radixq_worker.engine.plan import Layout, aligned
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.runner.cuda_graphs import CudaGraphs, Forward
from radixq_worker.engine.runner.image_encoder import ImageEncoder
from radixq_worker.engine.runner.transfer import staged, upload
from radixq_worker.engine.scheduling.scheduler import Chunk
from radixq_worker.engine.scheduling.sequence import PENDING
from radixq_worker.kernels import ForwardBatch, SharedPrefixes
from radixq_worker.models.decoder import Decoder
from radixq_worker.models.interface import LayerCache


class ModelRunner:
    """Owns the KV cache and the tables that find things in it.

    Each has one entry more than the scheduler knows of, where a graph's padding writes.
    """

    def __init__(self, decoder: Decoder, images: ImageEncoder | None, capacity: Capacity) -> None:
        spec, like, rows = decoder.spec, decoder.embeddings, capacity.max_running + 1
        self.device = like.device
        self.model = self._decoder = decoder
        self.images = self._images = images
        self._capacity = capacity
        self._planes = images.tower.planes if images else 1
        self._with_axes = decoder.uses_mrope
        self._graphs: CudaGraphs | None = None
        self._caches = [
            tuple(like.new_empty(capacity.kv_tokens + 1, *shape) for shape in layer.shapes)
            for layer in decoder.cache_specs
        ]
        self._slot_table = like.new_zeros(rows, spec.context_length, dtype=torch.int32)
        self._last_tokens = like.new_zeros(rows, dtype=torch.int32)

    def capture_graphs(self) -> None:
        self._graphs = CudaGraphs(
            self._bind,
            self._decoder.embeddings,
            self._slot_table,
            spare_slot=self._capacity.kv_tokens,
            max_batch_tokens=self._capacity.max_batch_tokens,
            planes=self._planes,
            with_axes=self._with_axes,
        )

    def admit(self, chunk: Chunk) -> None:
        """Point a new row at the prefix that the cache held. Later positions map themselves."""
        if chunk.start:
            slots = staged(chunk.sequence.slots[: chunk.start], self.device)
            self._slot_table[chunk.sequence.row, : chunk.start].copy_(slots, non_blocking=True)

    def forward(
        self, decodes: Items[Chunk], prefills: Items[Chunk]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden state and the row of each chunk's last token, and then the hidden states of
        all the prefills' tokens. They are good until the next call."""
        layout = Layout.of(decodes, prefills, self._with_axes)
        graphed = self._graphs.prepare(layout) if self._graphs else None
        planes, rows, embed, decode = graphed or self._eager(layout)
        embed()
        if self._images:
            self._images.fill(planes, [*decodes, *prefills])
        decode()
        x = planes[0]
        last = upload(layout.last_tokens(), self.device) if prefills else slice(len(decodes))
        return x[last], rows[last], x[len(decodes) :]

    def remember(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep sampled tokens on the device, so that the next step need not wait for the host."""
        self._last_tokens[rows] = tokens

    def _bind(self, token_ids: Tensor, batch: ForwardBatch, planes: Tensor) -> Forward:
        x, *deepstack_embeds = planes.unbind()

        def embed() -> None:
            self._slot_table[batch.rows, batch.positions] = batch.slots
            sampled = self._last_tokens.index_select(0, batch.rows)
            self._decoder.embed(torch.where(token_ids == PENDING, sampled, token_ids), out=x)
            if deepstack_embeds:
                planes[1:].zero_()  # text gets none

        caches = [LayerCache(cache, batch) for cache in self._caches]
        decode = partial(self._decoder.forward, x, caches, deepstack_embeds)
        return Forward(planes, batch.rows, embed, decode)

    def _eager(self, layout: Layout) -> Forward:
        tokens, groups = layout.num_tokens, layout.groups
        columns = np.pad(layout.columns, ((0, 0), (0, aligned(tokens) - tokens)))
        uploaded = upload(columns, self.device)[:, :tokens]
        token_ids, positions, slots, rows = uploaded[:4]
        batch = ForwardBatch(
            positions,
            slots,
            rows,
            self._slot_table,
            max_decodes=int(layout.chunk_starts[0]),
            chunk_starts=upload(layout.chunk_starts, self.device),
            shared=SharedPrefixes(*(upload(a, self.device) for a in groups)) if groups else None,
            mrope_positions=uploaded[4:] if self._with_axes else None,
        )
        shape = self._planes, tokens, self._decoder.spec.hidden_size
        return self._bind(token_ids, batch, self._decoder.embeddings.new_empty(shape))

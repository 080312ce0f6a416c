"""Runs a step's forward pass: lays its chunks out as one flat batch, and feeds the model."""

from collections.abc import Sequence as Items

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_worker.engine.decode_graphs import DecodeGraphs
from radixq_worker.engine.image_encoder import ImageEncoder
from radixq_worker.engine.prefix_groups import find_groups
from radixq_worker.engine.scheduler import Chunk
from radixq_worker.engine.sequence import PENDING
from radixq_worker.engine.transfer import staged, upload
from radixq_worker.kernels import Batch, KVCache, SharedPrefixes
from radixq_worker.models.decoder import Decoder


class Runner:
    """Owns the KV cache and the tables that find things in it.

    Each has one entry more than the scheduler knows of, where a graph's padding writes.
    """

    def __init__(
        self, decoder: Decoder, images: ImageEncoder | None, kv_tokens: int, max_running: int
    ) -> None:
        spec, like = decoder.spec, decoder.embeddings
        self.device = like.device
        self._decoder = decoder
        self._images = images
        self._graphs: DecodeGraphs | None = None
        self._padding = (0, 0, kv_tokens, max_running)
        pool = like.new_empty(spec.layers, 2, kv_tokens + 1, spec.kv_heads, spec.head_dim)
        self._caches = [KVCache(*layer) for layer in pool]
        self._slot_table = like.new_zeros(max_running + 1, spec.context_length, dtype=torch.int32)
        self._last_tokens = like.new_zeros(max_running + 1, dtype=torch.int32)

    def capture_graphs(self, max_decodes: int) -> None:
        def decode(inputs: Tensor, shared: SharedPrefixes | None, size: int) -> Tensor:
            batch = self._batch(inputs, size, size, None, shared)
            return self._decoder(self._embed(inputs[0, :size], batch), self._caches, batch)

        self._graphs = DecodeGraphs(decode, self._padding, max_decodes, self.device)

    def admit(self, chunk: Chunk) -> None:
        """Point a new row at the prefix that the cache held. Later positions map themselves."""
        if chunk.start:
            slots = staged(chunk.sequence.slots[: chunk.start], self.device)
            self._slot_table[chunk.sequence.row, : chunk.start].copy_(slots, non_blocking=True)

    def forward(self, decodes: Items[Chunk], prefills: Items[Chunk]) -> tuple[Tensor, Tensor]:
        """The hidden state and the row of each chunk's last token: decodes first."""
        columns, starts = _lay_out(decodes, prefills)
        groups = find_groups([chunk.sequence.node for chunk in decodes])
        if self._graphs and not prefills:
            return self._graphs.replay(columns, groups)

        inputs, tokens = upload(_aligned(columns), self.device), columns.shape[1]
        chunk_starts = upload(starts, self.device) if prefills else None
        shared = SharedPrefixes(*(upload(a, self.device) for a in groups)) if groups else None
        batch = self._batch(inputs, tokens, len(decodes), chunk_starts, shared)
        x = self._embed(inputs[0, :tokens], batch)
        if self._images:
            self._images.fill(x[len(decodes) :], prefills)
        hidden = self._decoder(x, self._caches, batch)
        if not prefills:
            return hidden, batch.rows
        last = upload(np.concatenate([np.arange(len(decodes)), starts[1:] - 1]), self.device)
        return hidden[last], batch.rows[last]

    def remember(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep sampled tokens on the device, so that the next step need not wait for the host."""
        self._last_tokens[rows] = tokens

    def _batch(
        self,
        inputs: Tensor,
        tokens: int,
        num_decodes: int,
        chunk_starts: Tensor | None,
        shared: SharedPrefixes | None,
    ) -> Batch:
        _, positions, slots, rows = inputs[:, :tokens]
        self._slot_table[rows, positions] = slots
        return Batch(positions, slots, rows, self._slot_table, num_decodes, chunk_starts, shared)

    def _embed(self, token_ids: Tensor, batch: Batch) -> Tensor:
        sampled = self._last_tokens.index_select(0, batch.rows)
        return self._decoder.embed(torch.where(token_ids == PENDING, sampled, token_ids))


def _lay_out(
    decodes: Items[Chunk], prefills: Items[Chunk]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """A column of (id, position, slot, row) for each token, and where each prefill's begin."""
    starts = np.cumsum([len(decodes), *(c.end - c.start for c in prefills)], dtype=np.int32)
    columns = np.empty((4, starts[-1]), np.int32)
    if decodes:
        columns.T[: len(decodes)] = [
            (s.token_ids.item(at), at, s.slots.item(at), s.row) for s, at, _, _ in decodes
        ]
    for (sequence, start, end, _), first in zip(prefills, starts, strict=False):
        ids, positions, slots, rows = columns[:, first : first + end - start]
        ids[:], positions[:] = sequence.token_ids[start:end], np.arange(start, end)
        slots[:], rows[:] = sequence.slots[start:end], sequence.row
    return columns, starts


def _aligned(columns: NDArray[np.int32]) -> NDArray[np.int32]:
    """Start each row on 16 bytes. Triton compiles a kernel again for a pointer that is not."""
    return np.pad(columns, ((0, 0), (0, -columns.shape[1] % 4)))

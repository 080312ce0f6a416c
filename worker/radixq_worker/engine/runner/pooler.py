"""One vector for each prompt, in place of a token."""

from collections.abc import Sequence as Items

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radixq_shared.jobs import Task
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.scheduling.scheduler import Chunk
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.models.decoder import Decoder
from radixq_worker.models.pooling import Mode, Pooling


class Pooler:
    """A mean takes several steps if its prompt does, so its sum is kept under the prompt's row."""

    def __init__(self, pooling: Pooling, decoder: Decoder, rows: int) -> None:
        self.reads_every_position = pooling.mode != Mode.LAST
        self._pooling = pooling
        self._decoder = decoder
        self._sums = decoder.embeddings.new_zeros(
            rows, decoder.spec.hidden_size, dtype=torch.float32
        )

    def admit(self, sequence: Sequence) -> None:
        if self.reads_every_position:
            self._sums[sequence.row].zero_()

    def add(self, hidden: Tensor, chunks: Items[Chunk]) -> None:
        """`hidden` begins with the chunks' tokens, in order."""
        if not self.reads_every_position or not chunks:
            return
        rows = np.repeat([c.sequence.row for c in chunks], [c.end - c.start for c in chunks])
        shares = np.concatenate([self._shares(chunk) for chunk in chunks], dtype=np.float32)
        terms = self._decoder.normed(hidden[: len(rows)]) * upload(shares, hidden.device)[:, None]
        self._sums.index_add_(0, upload(rows, hidden.device), terms)

    def vectors(self, hidden: Tensor, rows: Tensor) -> Tensor:
        """In float32, for prompts that have ended with these hidden states, in these rows."""
        if self.reads_every_position:
            return self._sums[rows]
        if self._pooling.task == Task.CLASSIFY:
            return self._decoder.logits(hidden).float()
        return self._decoder.normed(hidden).float()

    def _shares(self, chunk: Chunk) -> NDArray[np.float64]:
        length = chunk.sequence.num_prompt_tokens
        if self._pooling.mode == Mode.MEAN:
            return np.full(chunk.end - chunk.start, 1 / length)
        return np.arange(chunk.start + 1.0, chunk.end + 1) / (length * (length + 1) / 2)

"""Makes the real engine follow a given text, and keeps the logits that it computes on the way.

This is the benchmark's only file that reaches inside the engine.
"""

from collections.abc import Iterable, Sequence
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from radixq_worker.engine.core import Engine
from radixq_worker.engine.kv_cache.shared_prefixes import find_groups
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.runner.transfer import upload
from radixq_worker.engine.scheduling.scheduler import Chunk


class TeacherForcing:
    """`texts[i]` is the prompt and the answer of the request whose id is i. `logits[i]` gets the
    predictions at the `length` positions from `start`, and stays NaN where none is computed.

    Nothing here waits for the device, so steps overlap as they do in a worker.
    """

    def __init__(self, engine: Engine, texts: list[list[int]], start: int, length: int) -> None:
        shape = len(texts), length, engine.runner.model.spec.vocab_size
        self.logits = engine.runner.model.embeddings.new_full(shape, torch.nan)
        self.cached_tokens: set[int] = set()  # each count that a request has reported
        self.cascade_steps = 0
        self._engine = engine
        self._texts = texts
        self._start = start
        self._real_forward = engine.runner.forward

    def run(self, requests: Iterable[Request]) -> None:
        engine = self._engine
        with (
            mock.patch.object(engine.runner, "forward", self._forward),
            mock.patch.object(engine.sampler, "sample", self._sample),
        ):
            for request in requests:
                engine.add(request)
            while not engine.is_idle:
                self.cached_tokens |= {t.cached_tokens for t in engine.step() if not t.error}

    def _forward(
        self, decodes: Sequence[Chunk], prefills: Sequence[Chunk]
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.cascade_steps += find_groups([chunk.sequence.node for chunk in decodes]) is not None
        last, rows, prefilled = self._real_forward(decodes, prefills)
        offset = 0
        for sequence, start, end, _ in prefills:
            if (first := max(start, self._start)) < end:
                hidden = prefilled[offset + first - start : offset + end - start]
                self._keep(sequence.id, first, self._engine.runner.model.logits(hidden))
            offset += end - start
        return last, rows, prefilled

    def _sample(self, logits: Tensor, chunks: Sequence[Chunk]) -> Tensor:
        for chunk, row in zip(chunks, logits.split(1), strict=True):
            if chunk.end > self._start:
                self._keep(chunk.sequence.id, chunk.end - 1, row)
        following = [self._texts[chunk.sequence.id][chunk.end] for chunk in chunks]
        return upload(np.array(following, np.int32), logits.device)

    def _keep(self, index: int, position: int, logits: Tensor) -> None:
        at = position - self._start
        self.logits[index, at : at + len(logits)] = logits

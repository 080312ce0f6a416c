"""The engine's loop, which schedules step N+1 while the device runs step N."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.image_encoder import ImageEncoder
from radixq_worker.engine.protocol import Capacity, Request, Token
from radixq_worker.engine.runner import Runner
from radixq_worker.engine.sampler import Sampler, logprobs
from radixq_worker.engine.scheduler import Chunk, Scheduler, Step
from radixq_worker.engine.sequence import Sequence, cache_keys
from radixq_worker.engine.transfer import Download, upload
from radixq_worker.kernels import Kernels
from radixq_worker.models.decoder import Decoder


@dataclass(frozen=True)
class _InFlight:
    sequences: list[Sequence]  # those that get a token
    download: Download  # the tokens, then what `logprobs` returns if anyone asked


class Engine:
    def __init__(
        self, decoder: Decoder, images: ImageEncoder | None, kernels: Kernels, capacity: Capacity
    ) -> None:
        rows = capacity.max_running
        self.capacity = capacity
        self.decoder = decoder
        self.images = images
        self.scheduler = Scheduler(
            capacity.kv_tokens, rows, capacity.max_batch_tokens, capacity.max_mixed_tokens
        )
        self.runner = Runner(decoder, images, capacity)
        self.tokens_computed = 0
        self._sampler = Sampler(kernels, rows, decoder.spec.vocab_size, self.runner.device)
        self._sequences: dict[int, Sequence] = {}
        self._in_flight: _InFlight | None = None

    @property
    def is_idle(self) -> bool:
        return not self._sequences and self._in_flight is None

    @property
    def kv_used(self) -> int:
        return self.capacity.kv_tokens - self.scheduler.cache.num_available

    def add(self, request: Request) -> None:
        keys = cache_keys(request)
        for choice in request.open_choices:
            sequence = Sequence(request, choice, keys)
            self._sequences[sequence.id] = sequence
            self.scheduler.add(sequence)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        for sequence_id in sequence_ids:
            if sequence := self._sequences.pop(sequence_id, None):
                self.scheduler.remove(sequence)

    def clear_caches(self) -> None:
        self.scheduler.cache.clear()
        if self.images:
            self.images.cache.clear()

    @torch.inference_mode()
    def step(self) -> list[Token]:
        """Launch a step if there is work, and return the tokens of the one before it."""
        previous, self._in_flight = self._in_flight, None
        # Tokens that are there already should not wait for the next launch. On a CPU they always
        # are, so nothing overlaps, and nothing is computed past a stop token.
        if previous is None or not previous.download.is_ready():
            step = self.scheduler.schedule()
            if step.chunks:
                self._in_flight = self._launch(step)
        return self._collect(previous) if previous else []

    def _launch(self, step: Step) -> _InFlight:
        for chunk in step.admitted:
            self.runner.admit(chunk)
            self._sampler.admit(chunk.sequence)
        decodes: list[Chunk] = []
        prefills: list[Chunk] = []
        for chunk in step.chunks:
            is_decode = chunk.samples and chunk.end - chunk.start == 1
            (decodes if is_decode else prefills).append(chunk)
        self.tokens_computed += len(decodes) + sum(c.end - c.start for c in prefills)
        hidden, rows = self.runner.forward(decodes, prefills)

        chunks = decodes + prefills
        if not all(chunk.samples for chunk in prefills):
            keep = upload(np.flatnonzero([chunk.samples for chunk in chunks]), hidden.device)
            hidden, rows, chunks = hidden[keep], rows[keep], [c for c in chunks if c.samples]
        if not chunks:
            return _InFlight([], Download(rows))
        logits = self.decoder.logits(hidden)
        tokens = self._sampler.sample(logits, chunks)
        self.runner.remember(rows, tokens)
        sequences = [chunk.sequence for chunk in chunks]
        wanted = [n for s in sequences if (n := s.request.sampling.top_logprobs) is not None]
        scores = logprobs(logits, tokens, max(wanted)) if wanted else ()
        return _InFlight(sequences, Download(tokens, *scores))

    def _collect(self, done: _InFlight) -> list[Token]:
        token_ids, *scores = done.download.wait()
        tokens = []
        for index, (sequence, token_id) in enumerate(zip(done.sequences, token_ids, strict=True)):
            if sequence.id not in self._sequences:
                continue  # it ended while this step was in flight
            finish_reason, own = sequence.append(token_id), None
            if (count := sequence.request.sampling.top_logprobs) is not None:
                chosen, top_ids, top = (column[index] for column in scores)
                own = Logprobs(chosen, top_ids[:count], top[:count])
            cached = sequence.cached_tokens or 0
            tokens.append(Token(sequence.id, token_id, cached, finish_reason, own))
            if finish_reason:
                self.abort([sequence.id])
        return tokens

"""The engine's loop, which schedules step N+1 while the device runs step N."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.grammars.messages import GrammarFailure
from radixq_worker.engine.protocol import NO_TOKEN, NOT_FINITE, Capacity, Request, Token
from radixq_worker.engine.runner.image_encoder import ImageEncoder
from radixq_worker.engine.runner.model_runner import ModelRunner
from radixq_worker.engine.runner.pooler import Pooler
from radixq_worker.engine.runner.prompt_logprobs import Scores, score
from radixq_worker.engine.runner.sampler import Sampler, logprobs
from radixq_worker.engine.runner.transfer import Download, upload
from radixq_worker.engine.scheduling.scheduler import Chunk, Scheduler, Step
from radixq_worker.engine.scheduling.sequence import Sequence, cache_keys
from radixq_worker.kernels import Kernels
from radixq_worker.models.decoder import Decoder

# A step of more sequences than this is bound by arithmetic, so a forced token costs as much in a
# run as alone. A short run then saves less than it takes to pad the step to a larger CUDA graph.
CROWD = 128
LONG_RUN = 16


class _Forwarded(NamedTuple):
    """A step up to its sampling, with an output and a row for each chunk."""

    chunks: list[Chunk]
    outputs: Tensor  # hidden states at first, and then logits or vectors
    rows: Tensor
    scores: Scores | None

    def wanted(self) -> "_Forwarded":
        """Since the step was planned, a sequence may have ended or had its next token forced."""
        chunks, outputs, rows, scores = self
        sampled = [samples and s.row >= 0 and s.num_known <= end for s, _, end, samples in chunks]
        if all(sampled):
            return self
        keep = upload(np.flatnonzero(sampled), outputs.device)
        return _Forwarded(list(compress(chunks, sampled)), outputs[keep], rows[keep], scores)


@dataclass(frozen=True)
class _InFlight:
    sequences: list[Sequence]  # those that get a token
    download: Download  # the tokens, then what `logprobs` returns if anyone asked; or vectors
    scores: Scores | None

    def is_worth_overlapping(self) -> bool:
        """Whether to launch the next step before reading this one. Tokens that are there already
        should not wait for that, unless grammars make them so slow to read that a GPU would idle.
        On a CPU nothing overlaps, so nothing is computed past a stop token."""
        if self.download.is_from_gpu and any(s.request.grammar for s in self.sequences):
            return True
        return not self.download.is_ready()


class Engine:
    def __init__(
        self,
        decoder: Decoder,
        images: ImageEncoder | None,
        kernels: Kernels,
        capacity: Capacity,
        guides: GrammarManager,
    ) -> None:
        rows = capacity.max_running
        self.capacity = capacity
        self.decoder = decoder
        self.images = images
        self._guides = guides
        self._pooler = Pooler(capacity.pooling, decoder, rows) if capacity.pooling else None
        self.scheduler = Scheduler(
            capacity.kv_tokens,
            rows,
            capacity.max_batch_tokens,
            capacity.max_mixed_tokens,
            reuses_prefixes=not (self._pooler and self._pooler.reads_every_position),
        )
        self.runner = ModelRunner(decoder, images, capacity)
        self.tokens_computed = 0
        self.sampler = Sampler(kernels, guides, rows, decoder.spec.vocab_size, self.runner.device)
        self._sequences: dict[int, Sequence] = {}
        self._in_flight: _InFlight | None = None

    @property
    def is_idle(self) -> bool:
        return not self._sequences and not self._guides.any_opening and self._in_flight is None

    @property
    def kv_used(self) -> int:
        return self.capacity.kv_tokens - self.scheduler.cache.num_available

    def add(self, request: Request) -> None:
        keys = cache_keys(request)
        for choice in request.open_choices:
            sequence = Sequence(request, choice, keys)
            if request.grammar:
                self._guides.open(sequence)
            else:
                self._start(sequence)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        for sequence_id in sequence_ids:
            self._guides.close(sequence_id)
            if sequence := self._sequences.pop(sequence_id, None):
                self.scheduler.remove(sequence)

    def clear_caches(self) -> None:
        self.scheduler.cache.clear()
        if self.images:
            self.images.cache.clear()

    @torch.inference_mode()
    def step(self) -> list[Token]:
        """Launch a step if there is work, and return the tokens of the one before it."""
        tokens = self._start_compiled() if self._guides.any_opening else []
        previous, self._in_flight = self._in_flight, None
        if previous is None or previous.is_worth_overlapping():
            step = self.scheduler.schedule()
            if step.chunks:
                forwarded = self._forward(step)
                # A mask depends on the token before it. So read those now, and work out the masks
                # while the device is busy with the forward pass.
                if previous and any(chunk.sequence.request.grammar for chunk in step.chunks):
                    tokens, previous = tokens + self._collect(previous), None
                    forwarded = forwarded.wanted()
                self._in_flight = self._sample(forwarded)
        return tokens + self._collect(previous) if previous else tokens

    def _start(self, sequence: Sequence) -> None:
        self._sequences[sequence.id] = sequence
        self.scheduler.add(sequence)

    def _start_compiled(self) -> list[Token]:
        """Start the sequences whose grammars are ready, and end those whose grammars are bad."""
        failures = []
        for sequence, failure in self._guides.opened():
            if failure:
                failures += self._retry_or_fail(sequence, failure)
            else:
                self._start(sequence)
        if not self._sequences and self._in_flight is None and not failures:
            time.sleep(0.001)  # rather than spin
        return failures

    def _forward(self, step: Step) -> _Forwarded:
        for chunk in step.admitted:
            self.runner.admit(chunk)
            self._guides.admit(chunk.sequence)
            (self._pooler or self.sampler).admit(chunk.sequence)
        decodes: list[Chunk] = []
        prefills: list[Chunk] = []
        for chunk in step.chunks:
            is_decode = (
                chunk.end - chunk.start == 1 and chunk.end >= chunk.sequence.num_prompt_tokens
            )
            (decodes if is_decode else prefills).append(chunk)
        self.tokens_computed += len(decodes) + sum(c.end - c.start for c in prefills)
        hidden, rows, prefilled = self.runner.forward(decodes, prefills)
        if self._pooler:
            self._pooler.add(hidden, decodes)
            self._pooler.add(prefilled, prefills)
        scores = score(self.decoder, prefilled, prefills)
        chunks, hidden, rows, _ = _Forwarded(decodes + prefills, hidden, rows, scores).wanted()
        if chunks and self._pooler:
            return _Forwarded(chunks, self._pooler.vectors(hidden, rows), rows, scores)
        return _Forwarded(chunks, self.decoder.logits(hidden) if chunks else hidden, rows, scores)

    def _sample(self, forwarded: _Forwarded) -> _InFlight:
        chunks, logits, rows, scores = forwarded
        if not chunks:
            return _InFlight([], Download(rows), scores)
        sequences = [chunk.sequence for chunk in chunks]
        if self._pooler:
            return _InFlight(sequences, Download(forwarded.outputs), scores)
        tokens = self.sampler.sample(logits, chunks)
        self.runner.remember(rows, tokens)
        wanted = [n for s in sequences if (n := s.request.sampling.top_logprobs) is not None]
        columns = logprobs(logits, tokens, max(wanted)) if wanted else ()
        if logits.dtype == torch.float16:  # some models overflow it; amax finds NaN as well as inf
            tokens = tokens.masked_fill(~logits.amax(-1).isfinite(), NO_TOKEN)
        return _InFlight(sequences, Download(tokens, *columns), scores)

    def _collect(self, done: _InFlight) -> list[Token]:
        if self._pooler:
            return self._collect_vectors(done)
        token_ids, *columns = done.download.wait()
        if done.scores:
            done.scores.deliver()
        tokens = []
        guided: dict[Sequence, int] = {}
        logprobs_of: dict[Sequence, Logprobs] = {}
        for index, (sequence, token_id) in enumerate(zip(done.sequences, token_ids, strict=True)):
            if self._sequences.get(sequence.id) is not sequence:
                continue  # it ended while this step was in flight
            if (count := sequence.request.sampling.top_logprobs) is not None:
                chosen, top_ids, top = (column[index] for column in columns)
                logprobs_of[sequence] = Logprobs(chosen, top_ids[:count], top[:count])
            if token_id == NO_TOKEN:
                self.abort([sequence.id])
                tokens.append(Token(sequence.id, NO_TOKEN, 0, "stop", error=NOT_FINITE))
            elif sequence.request.grammar:
                guided[sequence] = token_id
            else:
                tokens.append(self._append(sequence, token_id, logprobs_of.get(sequence)))
        for sequence, failure in self._guides.advance(guided) if guided else ():
            if failure:
                tokens += self._retry_or_fail(sequence, failure)
                continue
            tokens.append(self._append(sequence, guided[sequence], logprobs_of.get(sequence)))
            if sequence.request.jump_forward and not tokens[-1].finish_reason:
                tokens += self._append_run(sequence)
        return tokens

    def _collect_vectors(self, done: _InFlight) -> list[Token]:
        [vectors], tokens = done.download.arrays(), []
        for index, sequence in enumerate(done.sequences):
            if sequence.id in self._sequences:
                self.abort([sequence.id])
                error = None if np.isfinite(vectors[index]).all() else NOT_FINITE
                vector, cached = vectors[index].tobytes(), sequence.cached_tokens or 0
                tokens.append(
                    Token(sequence.id, NO_TOKEN, cached, "stop", error=error, vector=vector)
                )
        return tokens

    def _append(self, sequence: Sequence, token_id: int, own: Logprobs | None) -> Token:
        finish_reason = sequence.append(token_id)
        if not sequence.request.max_tokens:
            token_id, finish_reason, own = NO_TOKEN, "length", None
        if finish_reason:
            self.abort([sequence.id])
        if scores := sequence.scores or None:
            sequence.scores = []
        return Token(sequence.id, token_id, sequence.cached_tokens or 0, finish_reason, own, scores)

    def _append_run(self, sequence: Sequence) -> list[Token]:
        """As much as fits of what its grammar forces, if that is worth a step of its own."""
        forced = self._guides.forced(sequence)
        if not forced or (len(forced) < LONG_RUN and len(self.scheduler.running) > CROWD):
            return []
        run = [self._append(sequence, forced.popleft(), None)]
        while forced and not run[-1].finish_reason:
            run.append(self._append(sequence, forced.popleft(), None))
        self.sampler.count(sequence, [token.token_id for token in run])
        return run

    def _retry_or_fail(self, sequence: Sequence, failure: GrammarFailure) -> list[Token]:
        """One whose shared compilation has given up goes on, once, with one of its own."""
        self.abort([sequence.id])
        if not failure.may_retry:
            return [Token(sequence.id, NO_TOKEN, 0, "stop", error=failure.reason)]
        answer = sequence.token_ids[sequence.num_prompt_tokens : sequence.num_known].tolist()
        request = replace(sequence.request, resumed={sequence.choice: answer})
        again = Sequence(request, sequence.choice, cache_keys(request))
        again.cached_tokens = sequence.cached_tokens
        self._guides.open(again, alone=True)
        return []

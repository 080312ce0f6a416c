"""The engine's loop, which schedules step N+1 while the device runs step N."""

from collections.abc import Iterable
from concurrent import futures
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from radixq_shared.deltas import Logprobs
from radixq_worker.engine.grammar_compiler import Compilation, GrammarCompiler, copies_for
from radixq_worker.engine.guide import Exhausted, GrammarError, Guide
from radixq_worker.engine.image_encoder import ImageEncoder
from radixq_worker.engine.pooler import Pooler
from radixq_worker.engine.protocol import NO_TOKEN, NOT_FINITE, Capacity, Request, Token
from radixq_worker.engine.runner import Runner
from radixq_worker.engine.sampler import Sampler, logprobs
from radixq_worker.engine.scheduler import Chunk, Scheduler, Step
from radixq_worker.engine.scoring import Scores, score
from radixq_worker.engine.sequence import Sequence, cache_keys
from radixq_worker.engine.transfer import Download, upload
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
        if self.download.is_from_gpu and any(sequence.guide for sequence in self.sequences):
            return True
        return not self.download.is_ready()


class Engine:
    def __init__(
        self,
        decoder: Decoder,
        images: ImageEncoder | None,
        kernels: Kernels,
        capacity: Capacity,
        grammars: GrammarCompiler | None = None,
    ) -> None:
        rows = capacity.max_running
        self.capacity = capacity
        self.decoder = decoder
        self.images = images
        self.grammars = grammars
        self._pooler = Pooler(capacity.pooling, decoder, rows) if capacity.pooling else None
        self.scheduler = Scheduler(
            capacity.kv_tokens,
            rows,
            capacity.max_batch_tokens,
            capacity.max_mixed_tokens,
            reuses_prefixes=not (self._pooler and self._pooler.reads_every_position),
        )
        self.runner = Runner(decoder, images, capacity)
        self.tokens_computed = 0
        self.sampler = Sampler(kernels, rows, decoder.spec.vocab_size, self.runner.device)
        self._sequences: dict[int, Sequence] = {}
        self._compiling: dict[int, tuple[Sequence, Compilation]] = {}
        self._in_flight: _InFlight | None = None

    @property
    def is_idle(self) -> bool:
        return not self._sequences and not self._compiling and self._in_flight is None

    @property
    def kv_used(self) -> int:
        return self.capacity.kv_tokens - self.scheduler.cache.num_available

    def add(self, request: Request) -> None:
        keys = cache_keys(request)
        for choice in request.open_choices:
            sequence = Sequence(request, choice, keys)
            if request.grammar:
                assert self.grammars, "this engine was built without a tokenizer"
                copy = sequence.id % copies_for(len(self._sequences) + len(self._compiling))
                compilation = self.grammars.compile(request.grammar.lark, request.tenant, copy)
                self._compiling[sequence.id] = sequence, compilation
            else:
                self._start(sequence)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        for sequence_id in sequence_ids:
            self._compiling.pop(sequence_id, None)
            if sequence := self._sequences.pop(sequence_id, None):
                self.scheduler.remove(sequence)

    def clear_caches(self) -> None:
        self.scheduler.cache.clear()
        if self.images:
            self.images.cache.clear()

    @torch.inference_mode()
    def step(self) -> list[Token]:
        """Launch a step if there is work, and return the tokens of the one before it."""
        tokens = self._start_compiled() if self._compiling else []
        previous, self._in_flight = self._in_flight, None
        if previous is None or previous.is_worth_overlapping():
            step = self.scheduler.schedule()
            if step.chunks:
                forwarded = self._forward(step)
                # A mask depends on the token before it. So read those now, and work out the masks
                # while the device is busy with the forward pass.
                if previous and any(chunk.sequence.guide for chunk in step.chunks):
                    tokens, previous = tokens + self._collect(previous), None
                    forwarded = forwarded.wanted()
                self._in_flight = self._sample(forwarded)
        return tokens + self._collect(previous) if previous else tokens

    def _start(self, sequence: Sequence) -> None:
        self._sequences[sequence.id] = sequence
        self.scheduler.add(sequence)

    def _start_compiled(self) -> list[Token]:
        """Start the sequences whose grammars are ready, and end those whose grammars are bad."""
        if not self._sequences and self._in_flight is None:  # rather than spin
            waited_for = {compilation.future for _, compilation in self._compiling.values()}
            futures.wait(waited_for, timeout=0.002, return_when=futures.FIRST_COMPLETED)
        failures = []
        for sequence, compilation in list(self._compiling.values()):
            try:
                if guide := compilation.guide():
                    sequence.guide = guide
                    for token_id in sequence.request.resumed.get(sequence.choice, ()):
                        guide.advance(token_id)
                    del self._compiling[sequence.id]
                    self._start(sequence)
            except GrammarError as error:
                failures += self._retry_or_fail(sequence, error)
        return failures

    def _forward(self, step: Step) -> _Forwarded:
        for chunk in step.admitted:
            self.runner.admit(chunk)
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
        if logits.dtype == torch.float16:  # some models overflow it, and then no logit is a number
            tokens = tokens.masked_fill(logits[:, 0].isnan(), NO_TOKEN)
        return _InFlight(sequences, Download(tokens, *columns), scores)

    def _collect(self, done: _InFlight) -> list[Token]:
        if self._pooler:
            return self._collect_vectors(done)
        token_ids, *columns = done.download.wait()
        if done.scores:
            done.scores.deliver()
        tokens = []
        for index, (sequence, token_id) in enumerate(zip(done.sequences, token_ids, strict=True)):
            if self._sequences.get(sequence.id) is not sequence:
                continue  # it ended while this step was in flight
            own = None
            if (count := sequence.request.sampling.top_logprobs) is not None:
                chosen, top_ids, top = (column[index] for column in columns)
                own = Logprobs(chosen, top_ids[:count], top[:count])
            if token_id == NO_TOKEN:
                self.abort([sequence.id])
                tokens.append(Token(sequence.id, NO_TOKEN, 0, "stop", error=NOT_FINITE))
            elif sequence.guide:
                tokens += self._append_guided(sequence, sequence.guide, token_id, own)
            else:
                tokens.append(self._append(sequence, token_id, own))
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

    def _append_guided(
        self, sequence: Sequence, guide: Guide, token_id: int, own: Logprobs | None
    ) -> list[Token]:
        """The sampled token, and as much as fits of the run that it forces."""
        tokens = []
        try:
            guide.advance(token_id)
            tokens.append(self._append(sequence, token_id, own))
            is_worth_it = len(guide.forced) >= LONG_RUN or len(self.scheduler.running) <= CROWD
            at_once = is_worth_it and sequence.request.appends_runs
            while at_once and guide.forced and not tokens[-1].finish_reason:
                tokens.append(self._append(sequence, guide.forced[0], None))
                if not tokens[-1].finish_reason:
                    guide.advance(guide.forced[0])
        except GrammarError as error:
            return tokens + self._retry_or_fail(sequence, error)
        if run := tokens[1:]:
            self.sampler.count(sequence, [token.token_id for token in run])
        return tokens

    def _retry_or_fail(self, sequence: Sequence, error: GrammarError) -> list[Token]:
        """One whose shared lexer has given up goes on, once, with a lexer of its own."""
        self.abort([sequence.id])
        if not (isinstance(error, Exhausted) and sequence.guide and sequence.shares_lexer):
            return [Token(sequence.id, NO_TOKEN, 0, "stop", error=str(error))]
        answer = sequence.token_ids[sequence.num_prompt_tokens : sequence.num_known].tolist()
        request = replace(sequence.request, resumed={sequence.choice: answer})
        assert self.grammars
        assert request.grammar
        again = Sequence(request, sequence.choice, cache_keys(request))
        again.cached_tokens, again.shares_lexer = sequence.cached_tokens, False
        own = self.grammars.compile_afresh(request.grammar.lark, request.tenant, sequence.guide)
        self._compiling[again.id] = again, own
        return []

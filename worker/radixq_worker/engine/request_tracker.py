"""Follows each request's sequences from start to end, and turns a step's result into tokens."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from radixq_shared.deltas import Logprobs
from radixq_shared.jobs import DraftCounts
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.grammars.messages import GrammarFailure
from radixq_worker.engine.plan import StepResult
from radixq_worker.engine.protocol import NO_TOKEN, NOT_FINITE, Request, Token
from radixq_worker.engine.scheduling.scheduler import Scheduler
from radixq_worker.engine.scheduling.sequence import Sequence, cache_keys
from radixq_worker.engine.scheduling.step import Chunk, Step
from radixq_worker.engine.speculation.speculator import Speculator

# A step of more sequences than this is bound by arithmetic, so a forced token costs as much in a
# jump as alone. A short jump then saves less than it takes to pad the step to a larger CUDA graph.
MANY_SEQUENCES = 128
LONG_JUMP = 16

_Sampled = tuple[int, Logprobs | None, DraftCounts | None]  # a token's id, logprobs and drafts


class RequestTracker:
    def __init__(
        self, scheduler: Scheduler, grammars: GrammarManager, speculator: Speculator | None
    ) -> None:
        self.sequences: dict[int, Sequence] = {}  # all that the scheduler has, by id
        self._scheduler = scheduler
        self._grammars = grammars
        self._speculator = speculator

    def add(self, request: Request) -> None:
        keys = cache_keys(request)
        for choice in request.open_choices:
            sequence = Sequence(request, choice, keys)
            if request.grammar:
                self._grammars.open(sequence)
            else:
                self._start(sequence)

    def abort(self, sequence_ids: Iterable[int]) -> None:
        for sequence_id in sequence_ids:
            self._grammars.close(sequence_id)
            if sequence := self.sequences.pop(sequence_id, None):
                kv = sequence.kv if sequence.row >= 0 else None
                self._scheduler.remove(sequence)
                if self._speculator:
                    self._speculator.end(sequence, kv)

    def start_compiled(self) -> list[Token]:
        """Start the sequences whose grammars have compiled, and end those whose grammars failed."""
        failures = []
        for sequence, failure in self._grammars.compiled():
            if failure:
                failures += self._retry_or_fail(sequence, failure)
            else:
                self._start(sequence)
        return failures

    def awaits_token(self, chunk: Chunk) -> bool:
        """Since the chunk was scheduled, its sequence may have ended or got that token already."""
        sequence = chunk.sequence
        return sequence.num_known == chunk.end and self.sequences.get(sequence.id) is sequence

    def update(self, step: Step, result: StepResult) -> list[Token]:
        for sequence, score in zip(step.scored, result.prompt_logprobs or (), strict=True):
            sequence.prompt_logprobs.append(score)
        if result.vectors is not None:
            rows = zip(step.sampled, result.vectors, strict=True)
            return [
                self._end_with(c.sequence, vector) for c, vector in rows if self.awaits_token(c)
            ]

        tokens: list[Token] = []
        constrained: dict[Sequence, list[_Sampled]] = {}
        for index, chunk in enumerate(step.sampled):
            if not self.awaits_token(chunk):
                continue
            sequence, token_ids = chunk.sequence, result.token_ids[index]
            logprobs = result.logprobs.get(index)
            run: list[_Sampled]
            if chunk.drafts:
                counts = chunk.drafts.counts(accepted=len(token_ids) - 1)
                run = list(zip(token_ids, logprobs or repeat(None), counts, strict=False))
            else:
                run = [(token_ids[0], logprobs[0] if logprobs else None, None)]
            if sequence.request.grammar and token_ids[-1] != NO_TOKEN:
                constrained[sequence] = run
                continue
            for sampled in run:
                if sampled[0] == NO_TOKEN:
                    tokens.append(self._fail(sequence, NOT_FINITE))
                else:
                    tokens.append(self._append(sequence, *sampled))
                if tokens[-1].finish_reason:
                    break
        while constrained:
            tokens += self._advance_grammars(constrained)
        return tokens

    def _start(self, sequence: Sequence) -> None:
        self.sequences[sequence.id] = sequence
        self._scheduler.add(sequence)

    def _append(
        self,
        sequence: Sequence,
        token_id: int,
        logprobs: Logprobs | None = None,
        drafts: DraftCounts | None = None,
    ) -> Token:
        finish_reason = sequence.append(token_id)
        if not sequence.request.max_tokens:
            token_id, finish_reason, logprobs = NO_TOKEN, "length", None
        if finish_reason:
            self.abort([sequence.id])
        if scores := sequence.prompt_logprobs or None:
            sequence.prompt_logprobs = []
        cached = sequence.cached_tokens or 0
        return Token(sequence.id, token_id, cached, finish_reason, logprobs, scores, drafts=drafts)

    def _end_with(self, sequence: Sequence, vector: NDArray[np.float32]) -> Token:
        self.abort([sequence.id])
        error = None if np.isfinite(vector).all() else NOT_FINITE
        cached = sequence.cached_tokens or 0
        return Token(sequence.id, NO_TOKEN, cached, "stop", error=error, vector=vector.tobytes())

    def _fail(self, sequence: Sequence, reason: str) -> Token:
        self.abort([sequence.id])
        return Token(sequence.id, NO_TOKEN, 0, "stop", error=reason)

    def _advance_grammars(self, runs: dict[Sequence, list[_Sampled]]) -> list[Token]:
        """Take the first token of each run, and leave in `runs` what remains to be taken."""
        tokens = []
        firsts = {sequence: run[0][0] for sequence, run in runs.items()}
        for sequence, failure in self._grammars.advance(firsts):
            first, *rest = runs.pop(sequence)
            if failure:
                tokens += self._retry_or_fail(sequence, failure)
                continue
            tokens.append(token := self._append(sequence, *first))
            if token.finish_reason:
                continue
            if rest:
                runs[sequence] = rest
            elif sequence.request.jump_forward:
                tokens += self._jump_forward(sequence)
        return tokens

    def _jump_forward(self, sequence: Sequence) -> list[Token]:
        """Append the tokens that the grammar forces, so that one step computes them all."""
        forced = self._grammars.forced(sequence)
        if len(forced) < LONG_JUMP and len(self._scheduler.running) > MANY_SEQUENCES:
            return []
        tokens: list[Token] = []
        while forced and not (tokens and tokens[-1].finish_reason):
            sequence.forced.append(forced[0])
            tokens.append(self._append(sequence, forced.popleft()))
        return tokens

    def _retry_or_fail(self, sequence: Sequence, failure: GrammarFailure) -> list[Token]:
        """If a shared compilation gave up, the sequence tries once more with one of its own."""
        if not failure.may_retry:
            return [self._fail(sequence, failure.reason)]
        self.abort([sequence.id])
        answer = sequence.token_ids[sequence.num_prompt_tokens : sequence.num_known].tolist()
        request = replace(sequence.request, resumed={sequence.choice: answer})
        again = Sequence(request, sequence.choice, cache_keys(request))
        again.cached_tokens = sequence.cached_tokens
        self._grammars.open(again, alone=True)
        return []

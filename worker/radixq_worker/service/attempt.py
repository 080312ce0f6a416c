"""One attempt at one job, from its prompts to its choices."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from radixq_shared.background import Background
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED, ChatPrompt, Choice, Echo, TextPrompt, Usage
from radixq_shared.store.attempts import Claim
from radixq_worker.engine.protocol import NOT_FINITE, Request, Token
from radixq_worker.inputs.engine_request import engine_request, limit_scores, streams_tokens
from radixq_worker.inputs.grammar import unenforceable
from radixq_worker.inputs.pooling import encode_inputs
from radixq_worker.outputs.logprobs import echo
from radixq_worker.outputs.pooled import OVERFLOW, PooledOutput
from radixq_worker.outputs.text import TextOutput
from radixq_worker.service.engine_client import EngineClient

if TYPE_CHECKING:  # it brings in torch, which nothing else here needs
    from radixq_worker.inputs.prompts import EncodedPrompt, PromptEncoder


class AttemptEnd(Enum):
    COMPLETED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    OUTGROWN = auto()  # it needs a longer context, which another pool has
    CRASHED = auto()  # the engine died under it
    HANDED_OVER = auto()  # the worker is stopping
    DISOWNED = auto()  # the job has been ended from outside, or is another attempt's now


# After these no attempt follows, so tokens that the engine still holds back must be counted now.
_STOPPED = (AttemptEnd.CANCELLED, AttemptEnd.EXPIRED, AttemptEnd.DISOWNED)


@dataclass(frozen=True)
class Pipeline:
    """What all of a worker's generations share."""

    encoder: "PromptEncoder"
    pool: Executor
    engine: EngineClient


class Timings(NamedTuple):
    """In seconds. All but `per_token` run from the job's acceptance, as in `request_log`."""

    queue: float
    first_token: float | None
    per_token: float | None
    total: float


class Attempt:
    def __init__(
        self,
        claim: Claim,
        pipeline: Pipeline,
        ending: asyncio.Future[AttemptEnd],
        on_delta: Callable[[Delta], None],
        has_more_room: Callable[[bool], Awaitable[bool]],
    ) -> None:
        """Whoever holds `ending` may resolve it, to stop the generation early.

        `has_more_room` says whether another pool has a longer context. Its argument is whether
        that pool must have this very model, because the answer has begun.
        """
        self.prefill_ms: float | None = None
        self._claim = claim
        self._pipeline = pipeline
        self._ending = ending
        self._on_delta = on_delta
        self._has_more_room = has_more_room
        self._background = Background()
        self._started = time.monotonic()
        self._prompts: list[EncodedPrompt] = []
        self._answers: list[TextOutput | PooledOutput] = []
        self._refusal: RequestError | None = None
        self._num_unfinished = 0
        self._replayed_length = 0
        self._prompt_tokens = 0
        self._cached_tokens: dict[int, int] = {}  # by prompt

    async def run(self, files: dict[str, bytes], checkpoint: list[Delta]) -> AttemptEnd:
        """Raises `RequestError` if a prompt cannot be served, or a grammar gives up."""
        engine, loop = self._pipeline.engine, asyncio.get_running_loop()
        sequence_ids: list[int] = []
        try:
            pool = self._pipeline.pool
            requests = await loop.run_in_executor(pool, self._prepare, files, checkpoint)
        except RequestError as error:
            is_too_long = error.failure.code == "context_length_exceeded"
            if (is_too_long or error.failure == INTERRUPTED) and await self._has_more_room(
                bool(checkpoint)
            ):
                return AttemptEnd.OUTGROWN
            raise
        self._prompt_tokens = sum(len(request.token_ids) for request in requests)
        self._num_unfinished = sum(len(request.open_choices) for request in requests)
        if not self._num_unfinished:
            return AttemptEnd.COMPLETED
        if self._ending.done():  # as it is if the engine has been lost in the meantime
            return self._ending.result()
        try:
            for index, request in enumerate(requests):
                sequence_ids += engine.submit(request, self, index * request.sampling.n)
            ending = await self._ending
            if self._takes_tokens:
                await engine.wind_down(sequence_ids)
        finally:
            engine.abort(sequence_ids)
            await self._background.close()
        if self._refusal and ending is AttemptEnd.COMPLETED:
            raise self._refusal
        return ending

    @property
    def _takes_tokens(self) -> bool:
        if not self._ending.done():
            return True
        return self._ending.result() in _STOPPED and not streams_tokens(self._claim)

    def on_token(self, choice: int, token: Token) -> None:
        if self._is_out_of_room(choice, token) and not self._ending.done():
            self._background.spawn(self._end_or_move(choice, token))
        else:
            self._take(choice, token)

    def _is_out_of_room(self, choice: int, token: Token) -> bool:
        """Whether the answer ends at this worker's limit, and not at the request's."""
        wanted = self._claim.request.sampling.max_tokens
        return token.finish_reason == "length" and (
            wanted is None or len(self._answers[choice].token_ids) + 1 < wanted
        )

    async def _end_or_move(self, choice: int, token: Token) -> None:
        if await self._has_more_room(True):
            self._take(choice, replace(token, finish_reason=None))
            self._end(AttemptEnd.OUTGROWN)
        else:
            self._take(choice, token)

    def _take(self, choice: int, token: Token) -> None:
        if not self._takes_tokens:
            return
        prompt = choice // self._claim.request.sampling.n
        if token.error:
            grammar = self._prompts[prompt].grammar
            self._refusal = (
                unenforceable(grammar.param, token.error)
                if grammar and token.error != NOT_FINITE
                else RequestError.from_failure(OVERFLOW)
            )
            self._end(AttemptEnd.COMPLETED)
            return
        answer = self._answers[choice]
        delta = answer.push(token, None if answer.token_ids else self._echo(prompt, token))
        if self.prefill_ms is None:
            self.prefill_ms = (time.monotonic() - self._started) * 1000
        # A prompt counts once, by the choice that computed it for the others.
        if token.cached_tokens <= self._cached_tokens.get(prompt, token.cached_tokens):
            self._cached_tokens[prompt] = token.cached_tokens
        if delta.finish_reason:
            self._pipeline.engine.abort([token.sequence_id])  # it cannot see a stop string
            self._num_unfinished -= 1
            if not self._num_unfinished:
                # The client hears that the last choice is over only once the result is stored.
                delta = replace(delta, finish_reason=None)
                self._end(AttemptEnd.COMPLETED)
        self._on_delta(delta)

    def on_token_batch(self, choice: int, token_ids: list[int]) -> None:
        answer = self._answers[choice]
        if self._takes_tokens and isinstance(answer, TextOutput):
            self._on_delta(answer.extend(token_ids))

    def on_crash(self) -> None:
        self._end(AttemptEnd.CRASHED)

    def _end(self, how: AttemptEnd) -> None:
        if not self._ending.done():
            self._ending.set_result(how)

    def choices(self) -> list[Choice]:
        return [answer.choice() for answer in self._answers]

    def usage(self) -> Usage:
        completion_tokens = sum(len(answer.token_ids) for answer in self._answers)
        return Usage(self._prompt_tokens, sum(self._cached_tokens.values()), completion_tokens)

    def timings(self) -> Timings:
        """Of an attempt that has just ended."""
        queue, elapsed = self._claim.waited, time.monotonic() - self._started
        if self.prefill_ms is None:
            return Timings(queue, None, None, queue + elapsed)
        prefill, gaps = self.prefill_ms / 1000, self._longest_answer() - self._replayed_length - 1
        per_token = (elapsed - prefill) / gaps if gaps > 0 else None
        return Timings(queue, queue + prefill, per_token, queue + elapsed)

    def _longest_answer(self) -> int:
        return max(len(answer.token_ids) for answer in self._answers)

    def _prepare(self, files: dict[str, bytes], checkpoint: list[Delta]) -> list[Request]:
        claim, encoder = self._claim, self._pipeline.encoder
        job, vocabulary = claim.request, encoder.vocabulary
        self._prompts = self._encode(files)
        limits = self._pipeline.engine.capacity, len(vocabulary.spellings), encoder.eos_token_ids
        requests = [engine_request(claim, i, p, *limits) for i, p in enumerate(self._prompts)]
        limit_scores(job, requests)
        self._answers = [self._answer(choice) for choice in range(job.num_choices)]
        if not checkpoint:
            return requests
        for delta in checkpoint:
            self._answers[delta.choice].replay(delta)
        self._replayed_length = self._longest_answer()
        return [self._resumed(request, index) for index, request in enumerate(requests)]

    def _encode(self, files: dict[str, bytes]) -> list["EncodedPrompt"]:
        job, tenant = self._claim.request, self._claim.tenant
        encoder, capacity = self._pipeline.encoder, self._pipeline.engine.capacity
        if capacity.pooling:
            return encode_inputs(job, capacity.pooling, encoder, tenant)
        return [encoder.encode(prompt, files, tenant, job.constraint) for prompt in job.prompts]

    def _answer(self, choice: int) -> TextOutput | PooledOutput:
        job = self._claim.request
        if pooling := self._pipeline.engine.capacity.pooling:
            return PooledOutput(choice, pooling, job.dimensions)
        prompt = choice // job.sampling.n
        return TextOutput(
            choice,
            job.sampling,
            self._pipeline.encoder.vocabulary,
            begins_text=isinstance(job.prompts[prompt], ChatPrompt),
            reply=self._prompts[prompt].reply,
            job_id=self._claim.job_id,
        )

    def _echo(self, index: int, first: Token) -> Echo | None:
        if (wanted := self._claim.request.echo) is None:
            return None
        prompt, vocabulary = self._claim.request.prompts[index], self._pipeline.encoder.vocabulary
        text = prompt.text if isinstance(prompt, TextPrompt) else None
        return echo(wanted, text, self._prompts[index].token_ids, first, vocabulary)

    def _resumed(self, request: Request, prompt: int) -> Request:
        n = request.sampling.n
        answers = dict(enumerate(self._answers[prompt * n : (prompt + 1) * n]))
        finished = frozenset(choice for choice, answer in answers.items() if answer.finish_reason)
        resumed = {c: list(answer.token_ids) for c, answer in answers.items() if c not in finished}
        if any(ids and len(ids) >= request.max_tokens for ids in resumed.values()):
            raise RequestError.from_failure(INTERRUPTED)  # the last worker had more room
        return replace(request, resumed=resumed, finished=finished)

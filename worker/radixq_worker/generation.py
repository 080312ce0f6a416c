"""One attempt at one job, from its prompts to its choices."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import INTERRUPTED, ChatPrompt, Choice, Usage
from radixq_shared.store.jobs import Claim
from radixq_worker.admission import engine_request
from radixq_worker.answer import Answer
from radixq_worker.engine.protocol import Request, Token
from radixq_worker.engine_client import EngineClient
from radixq_worker.prompts import PromptEncoder


class Ending(Enum):
    COMPLETED = auto()
    CANCELLED = auto()
    CRASHED = auto()  # the engine died under it
    HANDED_OVER = auto()  # the worker is stopping
    DISOWNED = auto()  # the job has expired, or is another attempt's now


@dataclass(frozen=True)
class Pipeline:
    """What all of a worker's generations share."""

    encoder: PromptEncoder
    pool: Executor
    engine: EngineClient


class Generation:
    def __init__(
        self,
        claim: Claim,
        pipeline: Pipeline,
        ending: asyncio.Future[Ending],
        on_delta: Callable[[Delta], None],
    ) -> None:
        """Whoever holds `ending` may resolve it, to stop the generation early."""
        request = claim.request
        self.prefill_ms: float | None = None
        self._claim = claim
        self._pipeline = pipeline
        self._ending = ending
        self._on_delta = on_delta
        self._started = time.monotonic()
        self._answers = [
            Answer(
                index,
                request.sampling,
                pipeline.encoder.vocabulary,
                chat=isinstance(request.prompts[index // request.sampling.n], ChatPrompt),
            )
            for index in range(request.num_choices)
        ]
        self._num_unfinished = len(self._answers)
        self._prompt_tokens = 0
        self._cached_tokens: dict[int, int] = {}  # by prompt

    async def run(self, files: dict[str, bytes], checkpoint: list[Delta]) -> Ending:
        """Raises `RequestError`, before any token, if a prompt cannot be served."""
        engine, loop = self._pipeline.engine, asyncio.get_running_loop()
        sequence_ids: list[int] = []
        requests = await loop.run_in_executor(self._pipeline.pool, self._prepare, files, checkpoint)
        self._prompt_tokens = sum(len(request.token_ids) for request in requests)
        self._num_unfinished = sum(len(request.open_choices) for request in requests)
        if not self._num_unfinished:
            return Ending.COMPLETED
        await engine.ready.wait()
        if self._ending.done():
            return self._ending.result()
        try:
            for index, request in enumerate(requests):
                sequence_ids += engine.submit(request, self, index * request.sampling.n)
            return await self._ending
        finally:
            engine.abort(sequence_ids)

    def on_token(self, choice: int, token: Token) -> None:
        if self._ending.done():
            return
        claim, delta = self._claim, self._answers[choice].push(token)
        if self.prefill_ms is None:
            self.prefill_ms = (time.monotonic() - self._started) * 1000
        # A prompt counts once, by the choice that computed it for the others.
        prompt = choice // claim.request.sampling.n
        if token.cached_tokens <= self._cached_tokens.get(prompt, token.cached_tokens):
            self._cached_tokens[prompt] = token.cached_tokens
        if delta.finish_reason:
            self._pipeline.engine.abort([token.sequence_id])  # it cannot see a stop string
            self._num_unfinished -= 1
            if not self._num_unfinished:
                # The client hears that the last choice is over only once the result is stored.
                delta = replace(delta, finish_reason=None)
                self._ending.set_result(Ending.COMPLETED)
        self._on_delta(delta)

    def on_crash(self) -> None:
        if not self._ending.done():
            self._ending.set_result(Ending.CRASHED)

    def choices(self) -> list[Choice]:
        return [answer.choice() for answer in self._answers]

    def usage(self) -> Usage:
        completion_tokens = sum(len(answer.token_ids) for answer in self._answers)
        return Usage(self._prompt_tokens, sum(self._cached_tokens.values()), completion_tokens)

    def _prepare(self, files: dict[str, bytes], checkpoint: list[Delta]) -> list[Request]:
        claim, encoder = self._claim, self._pipeline.encoder
        requests = [
            engine_request(
                claim,
                index,
                encoder.encode(prompt, files, claim.tenant),
                self._pipeline.engine.capacity,
                len(encoder.vocabulary.spellings),
                encoder.eos_token_ids,
            )
            for index, prompt in enumerate(claim.request.prompts)
        ]
        if not checkpoint:
            return requests
        for delta in checkpoint:
            self._answers[delta.choice].replay(delta)
        return [self._resumed(request, index) for index, request in enumerate(requests)]

    def _resumed(self, request: Request, prompt: int) -> Request:
        n = request.sampling.n
        answers = dict(enumerate(self._answers[prompt * n : (prompt + 1) * n]))
        finished = frozenset(choice for choice, answer in answers.items() if answer.finish_reason)
        resumed = {c: list(answer.token_ids) for c, answer in answers.items() if c not in finished}
        if any(len(token_ids) >= request.max_tokens for token_ids in resumed.values()):
            raise RequestError.from_failure(INTERRUPTED)  # the last worker had more room
        return replace(request, resumed=resumed, finished=finished)

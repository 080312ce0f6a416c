"""One attempt at one job, from its prompts to its choices."""

import asyncio
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from radixq_shared.jobs import ChatPrompt, Choice, Usage
from radixq_shared.messages import Progress
from radixq_shared.store.jobs import Claim
from radixq_worker.admission import engine_request
from radixq_worker.answer import Answer
from radixq_worker.engine.protocol import Request, Token
from radixq_worker.engine_client import EngineClient
from radixq_worker.outbox import Outbox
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
    outbox: Outbox


class Generation:
    def __init__(self, claim: Claim, pipeline: Pipeline, ending: asyncio.Future[Ending]) -> None:
        """Whoever holds `ending` may resolve it, to stop the generation early."""
        request = claim.request
        self.prefill_ms: float | None = None
        self._claim = claim
        self._pipeline = pipeline
        self._ending = ending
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
        self._prompt_tokens = self._cached_tokens = 0

    async def run(self, files: dict[str, bytes]) -> Ending:
        """Raises `RequestError`, before any token, if a prompt cannot be served."""
        engine, loop = self._pipeline.engine, asyncio.get_running_loop()
        sequence_ids: list[int] = []
        requests = await loop.run_in_executor(self._pipeline.pool, self._prepare, files)
        await engine.ready.wait()
        if self._ending.done():
            return self._ending.result()
        try:
            for index, request in enumerate(requests):
                self._prompt_tokens += len(request.token_ids)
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
        if delta.offset == 0 and choice % claim.request.sampling.n == 0:
            self._cached_tokens += token.cached_tokens  # a prompt counts once, whatever `n` is
        if delta.finish_reason:
            self._pipeline.engine.abort([token.sequence_id])  # it cannot see a stop string
            self._num_unfinished -= 1
            if not self._num_unfinished:
                # The client hears that the last choice is over only once the result is stored.
                delta = replace(delta, finish_reason=None)
                self._ending.set_result(Ending.COMPLETED)
        if claim.request.stream and claim.reply_to:
            self._pipeline.outbox.put(claim.reply_to, Progress(claim.job_id, claim.attempt, delta))

    def on_crash(self) -> None:
        if not self._ending.done():
            self._ending.set_result(Ending.CRASHED)

    def choices(self) -> list[Choice]:
        return [answer.choice() for answer in self._answers]

    def usage(self) -> Usage:
        completion_tokens = sum(len(answer.token_ids) for answer in self._answers)
        return Usage(self._prompt_tokens, self._cached_tokens, completion_tokens)

    def _prepare(self, files: dict[str, bytes]) -> list[Request]:
        claim, encoder = self._claim, self._pipeline.encoder
        return [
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

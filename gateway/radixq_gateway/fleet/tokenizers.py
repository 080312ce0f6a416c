"""The gateway has no tokenizer, so it asks one of a model's workers."""

import asyncio
import random
import time
from dataclasses import replace
from typing import TypeVar

import msgspec

from radixq_gateway.fleet.directory import Fleet
from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.broker.calls import CallClient, NoAnswer, ServerBusy
from radixq_shared.errors import RequestError, refuse
from radixq_shared.pools import Needs, ServedModel
from radixq_shared.tokenizing import (
    QUERY_VERSION,
    Answer,
    Detokenize,
    Query,
    Refusal,
    Text,
    Tokenize,
    Tokens,
    max_text_bytes,
    tokenizer_address,
)

RETRY_SECONDS = 0.5

Expected = TypeVar("Expected", Tokens, Text)


class Tokenizers:
    def __init__(self, fleet: Fleet, broker: Broker) -> None:
        self._fleet = fleet
        self._broker = broker
        self._client = CallClient(broker)

    async def start(self) -> None:
        await self._client.start()

    async def tokenize(self, model: ServedModel, query: Tokenize) -> Tokens:
        return await self._ask(model, Needs.of(query.request), query, Tokens)

    async def detokenize(self, model: ServedModel, query: Detokenize) -> str:
        return (await self._ask(model, Needs(model.task), query, Text)).text

    async def _ask(
        self, model: ServedModel, needs: Needs, query: Query, expected: type[Expected]
    ) -> Expected:
        body, limit = msgspec.msgpack.encode(query), max_text_bytes(model.context_length)
        if len(body) > limit:
            param = "prompts" if isinstance(query, Tokenize) else "tokens"
            problem = f"takes {len(body)} bytes, and the tokenizer's limit is {limit}"
            refuse(param, problem, "limit_exceeded")
        needs = replace(needs, job_version=max(needs.job_version, QUERY_VERSION))
        answer = msgspec.msgpack.decode(await self._call(model, needs, body), type=Answer)
        if isinstance(answer, Refusal):
            raise RequestError.from_failure(answer.failure)
        assert isinstance(answer, expected)
        return answer

    async def _call(self, model: ServedModel, needs: Needs, body: bytes) -> bytes:
        """Try each worker in turn, for as long as a request would wait for one."""
        deadline = time.monotonic() + self._fleet.patience(model)
        while True:
            self._fleet.recently_used.add(model.name)
            is_busy = False
            for worker in _candidates(model, needs):
                if not self._broker.ready:
                    raise BrokerUnavailable("The broker is unavailable")
                try:
                    return await self._client.call(tokenizer_address(worker), body)
                except NoAnswer as error:
                    is_busy = is_busy or isinstance(error, ServerBusy)
            await self._fleet.refresh()
            model = self._fleet.known(model.name) or await self._fleet.find(model.name)
            if model.available and not model.capable(needs):
                raise _unavailable(model, "are of an older release, which cannot count tokens")
            if time.monotonic() >= deadline:
                if is_busy:
                    raise _unavailable(model, "have too many prompts to count just now", "busy")
                raise self._fleet.no_worker(model.name)
            await asyncio.sleep(RETRY_SECONDS)


def _candidates(model: ServedModel, needs: Needs) -> list[str]:
    """The main pool's workers come first, so that counts agree while its weights are replaced."""
    workers = [worker for each in model.capable(needs) for worker in each.workers]
    random.shuffle(workers)
    main = model.main.pool.name
    return [worker.id for worker in sorted(workers, key=lambda worker: worker.pool != main)]


def _unavailable(model: ServedModel, reason: str, code: str = "no_worker") -> RequestError:
    message = f"The workers that serve {model.name!r} {reason}."
    return RequestError(message, code=code, status=503, param="model")

"""Answers gateways' queries about tokens. It shares no slot, queue or thread with the jobs."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import msgspec
from msgspec import structs

from radixq_shared.broker import Broker
from radixq_shared.broker.calls import CallServer
from radixq_shared.errors import RequestError, refuse
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.jobs import Failure, Prompt, Task, TextPrompt, TokenPrompt
from radixq_shared.tokenizing import (
    Answer,
    Detokenize,
    Query,
    Refusal,
    TenantQuery,
    Text,
    Tokenize,
    Tokens,
    max_text_bytes,
    tokenizer_address,
)
from radixq_worker.inputs.engine_request import require_in_vocabulary
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.attempts.preparation import encode_prompts
from radixq_worker.text.tokenizer import added_around

log = logging.getLogger(__name__)

# Long queries have threads of their own. That bounds their memory, and short ones overtake them.
LONG_QUERY_BYTES = 256 << 10

_FAILED = Failure(500, "internal_error", "The worker failed on this request; see its log.")


@asynccontextmanager
async def serving_tokenizer(
    worker_id: str, pipeline: Pipeline, broker: Broker
) -> AsyncIterator[None]:
    service = TokenizerService(pipeline)
    short, long = FairExecutor(1, "short queries"), FairExecutor(1, "long queries")

    async def answer(body: bytes) -> bytes:
        executor = long if len(body) > LONG_QUERY_BYTES else short
        tenant = msgspec.msgpack.decode(body, type=TenantQuery).tenant
        return await executor.run(tenant, service.answer, body)

    with closing(short), closing(long):
        async with CallServer(broker, tokenizer_address(worker_id), answer).serving():
            yield


class TokenizerService:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = replace(pipeline, encoder=pipeline.encoder.for_counting())
        self._backend = pipeline.encoder.backend
        self._token_bytes = pipeline.encoder.vocabulary.token_bytes
        self._before, self._after = added_around(self._backend)

    def answer(self, body: bytes) -> bytes:
        answer: Answer
        try:
            query = msgspec.msgpack.decode(body, type=Query)
            answer = self._decode(query) if isinstance(query, Detokenize) else self._encode(query)
        except RequestError as error:
            answer = Refusal(error.failure)
        except Exception:  # or the gateway would take the query to every other worker
            log.exception("A query about tokens failed")
            answer = Refusal(_FAILED)
        return msgspec.msgpack.encode(answer)

    def _encode(self, query: Tokenize) -> Tokens:
        ids = self._token_ids(query)
        spelled = set(ids) if query.with_spellings else ()
        spellings = {id: self._backend.id_to_token(id) or "" for id in spelled}
        return Tokens(len(ids), ids if query.with_ids else [], spellings)

    def _token_ids(self, query: Tokenize) -> list[int]:
        request, is_raw = query.request, isinstance(query.request.prompts[0], TextPrompt)
        if request.images and request.task != Task.GENERATE:
            refuse("prompts", f"has an image, and a model with `--task {request.task}` takes none")
        if is_raw and query.add_special_tokens is False:
            request = structs.replace(request, prompts=self._bare(request.prompts))
        prompts = encode_prompts(request, "", self._pipeline, query.image_sizes)
        ids = [id for prompt in prompts for id in prompt.token_ids]
        # A raw prompt has them already.
        return self._before + ids + self._after if query.add_special_tokens and not is_raw else ids

    def _bare(self, prompts: list[Prompt]) -> list[Prompt]:
        """Texts as token ids, to which a job adds nothing."""
        texts = [prompt.text for prompt in prompts if isinstance(prompt, TextPrompt)]
        return [TokenPrompt(self._pipeline.encoder.bare_ids(text)) for text in texts]

    def _decode(self, query: Detokenize) -> Text:
        ids = query.token_ids
        require_in_vocabulary(ids, len(self._token_bytes), "tokens")
        size = sum(len(self._token_bytes[id]) for id in ids)
        if size > (limit := max_text_bytes(self._pipeline.engine.capacity.context_length)):
            problem = f"make {size} bytes of text, and the tokenizer's limit is {limit}"
            refuse("tokens", problem, "limit_exceeded")
        # The batch call releases the interpreter's lock.
        [text] = self._backend.decode_batch([ids], skip_special_tokens=False)
        return Text(text)

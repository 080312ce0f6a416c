"""OpenAI's /v1/embeddings, and /v1/classify, which takes the same input."""

import struct
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.dialects.base import ApiRequest, Dialect, Draft, Heading, Json
from radixq_gateway.dialects.parameters import usage
from radixq_gateway.dialects.prompts import Prompts, as_prompt, listed
from radixq_shared.errors import refuse
from radixq_shared.jobs import JobRequest, Outcome, Sampling, Task
from radixq_shared.settings import RequestLimits

MAX_INPUTS = 2048


class _PoolingRequest(ApiRequest):
    model: Annotated[str, Field(max_length=1000)]
    input: Prompts
    store: bool = True
    user: str = ""  # names the end user, and changes no answer

    def _draft(self, task: Task, options: Json, dimensions: int | None = None) -> Draft:
        items = listed(self.input)
        if len(items) > MAX_INPUTS:
            refuse("input", f"has {len(items)} items, and the limit is {MAX_INPUTS}")
        if not self.input:
            refuse("input", "is empty")
        if not all(items):
            refuse(f"input[{[*map(bool, items)].index(False)}]", "is empty")
        prompts = [as_prompt(item) for item in items]
        request = JobRequest(prompts, Sampling(max_tokens=0), task=task, dimensions=dimensions)
        return Draft(
            model=self.model,
            build=lambda _images: request,
            options=options,
            keep_content=self.store,
        )


class EmbeddingRequest(_PoolingRequest):
    dimensions: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    encoding_format: Literal["float", "base64"] = "float"
    model_token_ids: bool = False  # the caller's word that its token ids are this model's

    def draft(self, limits: RequestLimits) -> Draft:
        draft = self._draft(Task.EMBED, {"encoding_format": self.encoding_format}, self.dimensions)
        if not self.model_token_ids and not isinstance(listed(self.input)[0], str):
            # Most of OpenAI's ids are in range for other models, so no later check would fail.
            refuse(
                "input",
                "has token ids, which usually come from OpenAI's tokenizer and would give "
                "meaningless vectors with this model. Send text: with LangChain's "
                "OpenAIEmbeddings, set `check_embedding_ctx_length=False`. If the ids are from "
                "this model's own tokenizer, add `model_token_ids: true` to the request",
            )
        return draft


class ClassificationRequest(_PoolingRequest):
    def draft(self, limits: RequestLimits) -> Draft:
        return self._draft(Task.CLASSIFY, {})


def _embeddings(heading: Heading, outcome: Outcome) -> Json:
    # In JSON, bytes become base64.
    spell = _floats if heading.options["encoding_format"] == "float" else bytes
    data = (
        {"object": "embedding", "index": index, "embedding": spell(choice.vector)}
        for index, choice in enumerate(outcome.choices)
    )
    return _body(heading, outcome, data)


def _classes(heading: Heading, outcome: Outcome) -> Json:
    data = (
        {"index": index, "label": choice.label, "probs": _floats(choice.vector)}
        for index, choice in enumerate(outcome.choices)
    )
    return _body(heading, outcome, data)


def _body(heading: Heading, outcome: Outcome, data: Iterator[Json]) -> Json:
    counts = usage(outcome.usage)
    del counts["completion_tokens"]
    return heading.json("list") | {"data": data, "usage": counts}


def _floats(vector: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)


EMBEDDINGS = Dialect(
    endpoint="/v1/embeddings", id_prefix="embd-", request=EmbeddingRequest, body=_embeddings
)
CLASSIFY = Dialect(
    endpoint="/v1/classify", id_prefix="clsf-", request=ClassificationRequest, body=_classes
)

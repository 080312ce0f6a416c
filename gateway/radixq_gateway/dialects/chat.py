"""OpenAI's /v1/chat/completions."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from radixq_gateway.dialects.base import Dialect, Draft, Heading, ImageSource, Json
from radixq_gateway.dialects.chat_messages import ChatMessage
from radixq_gateway.dialects.chunks import ChunkStream
from radixq_gateway.dialects.parameters import (
    MAX_TOP_LOGPROBS,
    MaxTokens,
    Metadata,
    Parameters,
    refuse,
    token_text,
    usage,
)
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Candidate, ChatPrompt, ImageRef, JobRequest, Outcome, TokenLogprobs
from radixq_shared.settings import Intake


class ChatRequest(Parameters):
    UNSUPPORTED: ClassVar[Mapping[str, tuple[object, ...]]] = {
        "audio": (),
        "function_call": ("none", "auto"),
        "functions": ([],),
        "modalities": (["text"],),
        "moderation": (),
        "reasoning_effort": (),
        "response_format": ({"type": "text"},),
        "tool_choice": ("none", "auto"),
        "tools": ([],),
        "verbosity": ("medium",),
        "web_search_options": (),
    }

    messages: Annotated[list[ChatMessage], Field(min_length=1, fail_fast=True)]
    max_tokens: MaxTokens | None = None
    max_completion_tokens: MaxTokens | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_TOP_LOGPROBS)] = 0
    metadata: Metadata = {}
    # Hints about cost, speed or accounting, none of which changes an answer.
    parallel_tool_calls: bool = True
    prediction: Json = {}
    prompt_cache_key: str = ""
    prompt_cache_options: Json = {}
    prompt_cache_retention: str = ""
    safety_identifier: str = ""
    service_tier: str = "auto"

    def draft(self, limits: Intake) -> Draft:
        if self.top_logprobs and not self.logprobs:
            refuse("top_logprobs", "needs `logprobs` to be true")
        sampling = self.sampling(
            self.max_completion_tokens or self.max_tokens,
            self.top_logprobs if self.logprobs else None,
        )
        sources: list[ImageSource] = []
        for index, message in enumerate(self.messages):
            message.check(f"messages[{index}]")
            sources += message.image_sources(f"messages[{index}]")

        def build(images: Iterator[ImageRef]) -> JobRequest:
            prompt = ChatPrompt([message.to_message(images) for message in self.messages])
            return JobRequest([prompt], sampling, self.stream)

        return Draft(
            model=self.model,
            build=build,
            images=sources,
            metadata=self.metadata,
            options={"include_usage": self.stream_options.include_usage},
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
        )


def _chunk_choices(delta: Delta) -> Iterator[Json]:
    def choice(change: Json, logprobs: Json | None, finish_reason: str | None) -> Json:
        fields = {"index": delta.choice, "delta": change, "logprobs": logprobs}
        return fields | {"finish_reason": finish_reason}

    if delta.offset == 0:
        yield choice({"role": "assistant", "content": ""}, None, None)
    if delta.text or delta.logprobs:
        yield choice({"content": delta.text}, _logprobs(delta.logprobs), None)
    if delta.finish_reason:
        yield choice({}, None, delta.finish_reason)


def _body(heading: Heading, outcome: Outcome) -> Json:
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": choice.text, "refusal": None},
            "logprobs": _logprobs(choice.logprobs),
            "finish_reason": choice.finish_reason,
        }
        for index, choice in enumerate(outcome.choices)
    ]
    answer = {"choices": choices, "usage": usage(outcome.usage), "metadata": heading.metadata}
    return heading.json("chat.completion") | answer


def _logprobs(entries: list[TokenLogprobs] | None) -> Json | None:
    if entries is None:
        return None
    content = [
        _candidate(entry.chosen) | {"top_logprobs": [_candidate(other) for other in entry.top]}
        for entry in entries
    ]
    return {"content": content, "refusal": None}


def _candidate(candidate: Candidate) -> Json:
    token = candidate.token
    return {"token": token_text(token), "logprob": candidate.logprob, "bytes": list(token)}


CHAT = Dialect(
    endpoint="/v1/chat/completions",
    id_prefix="chatcmpl-",
    request=ChatRequest,
    body=_body,
    stream=lambda heading: ChunkStream(heading, "chat.completion.chunk", _chunk_choices),
)

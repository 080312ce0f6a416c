"""OpenAI's /v1/responses: the request. `responses_output.py` words the answer."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from msgspec.structs import replace
from pydantic import Field

from radixq_gateway.dialects.base import Dialect, Draft, Json
from radixq_gateway.dialects.parameters import (
    MAX_TOP_LOGPROBS,
    MaxTokens,
    Metadata,
    Parameters,
    refuse,
)
from radixq_gateway.dialects.responses_input import Input
from radixq_gateway.dialects.responses_output import ResponseStream, response
from radixq_shared.jobs import ChatPrompt, ImageRef, JobRequest, Message, Outcome
from radixq_shared.settings import Intake

# What a response repeats of its request.
_ECHOED = {
    "background",
    "instructions",
    "max_output_tokens",
    "parallel_tool_calls",
    "previous_response_id",
    "store",
    "temperature",
    "top_logprobs",
    "top_p",
}


class ResponsesRequest(Parameters):
    UNSUPPORTED: ClassVar[Mapping[str, tuple[object, ...]]] = {
        "context_management": ([],),
        "conversation": (),
        "max_tool_calls": (),
        "moderation": (),
        "prompt": (),
        "reasoning": ({},),
        "text": ({}, {"format": {"type": "text"}}),
        "tool_choice": ("none", "auto"),
        "tools": ([],),
        "truncation": ("disabled",),
    }

    input: Input = []
    instructions: str | None = None
    previous_response_id: Annotated[str, Field(max_length=200)] | None = None
    background: bool = False
    max_output_tokens: MaxTokens | None = None
    n: Literal[1] = 1
    include: Annotated[list[str], Field(max_length=32, fail_fast=True)] = []
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_TOP_LOGPROBS)] = 0
    metadata: Metadata = {}
    # Hints about cost, speed or accounting, none of which changes an answer.
    parallel_tool_calls: bool = True
    prompt_cache_key: str = ""
    prompt_cache_options: Json = {}
    prompt_cache_retention: str = ""
    safety_identifier: str = ""
    service_tier: str = "auto"

    def draft(self, limits: Intake) -> Draft:
        if not self.input and not self.previous_response_id:
            refuse("input", "is required", code="missing_required_parameter")
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        sampling = self.sampling(
            self.max_output_tokens, self.top_logprobs if wants_logprobs else None
        )

        def build(images: Iterator[ImageRef]) -> JobRequest:
            messages = [Message("system", [self.instructions])] if self.instructions else []
            messages += [item.to_message(images) for item in self.input]
            return JobRequest([ChatPrompt(messages)], sampling, self.stream)

        return Draft(
            model=self.model,
            build=build,
            images=[
                source
                for index, item in enumerate(self.input)
                for source in item.image_sources(f"input[{index}]")
            ],
            metadata=self.metadata,
            options=self.model_dump(include=_ECHOED),
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
            background=self.background,
            continues=self.previous_response_id,
        )


def conversation(request: JobRequest, options: Json) -> list[Message]:
    """A response's messages without its instructions, which hold for that response alone."""
    [prompt] = request.prompts
    assert isinstance(prompt, ChatPrompt)
    return prompt.messages[bool(options["instructions"]) :]


def continued(
    request: JobRequest, options: Json, earlier: list[Message], answer: Outcome
) -> JobRequest:
    """The request with an earlier conversation and its answer after the instructions."""
    [prompt], own = request.prompts, conversation(request, options)
    assert isinstance(prompt, ChatPrompt)
    instructions = prompt.messages[: len(prompt.messages) - len(own)]
    replies = [Message("assistant", [choice.text]) for choice in answer.choices]
    messages = [*instructions, *earlier, *replies, *own]
    return replace(request, prompts=[replace(prompt, messages=messages)])


RESPONSES = Dialect(
    endpoint="/v1/responses",
    id_prefix="resp_",
    request=ResponsesRequest,
    body=response,
    stream=ResponseStream,
)

"""OpenAI's /v1/responses: the request. `output.py` words the answer."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from radixq_gateway.dialects.base import Dialect, Draft, Json, Strict, open_options
from radixq_gateway.dialects.constraints import (
    NamedSchema,
    json_text,
    schema,
)
from radixq_gateway.dialects.openai.conversation import ConversationParameters
from radixq_gateway.dialects.openai.responses.input import Input, to_messages
from radixq_gateway.dialects.openai.responses.output import ResponseStream, response
from radixq_gateway.dialects.parameters import MaxTokens
from radixq_gateway.dialects.tools import MAX_TOOLS, ResponsesTool, ToolChoice, tool_use
from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatPrompt, Constraint, ImageRef, JobRequest, Message
from radixq_shared.settings import RequestLimits

# What a response repeats of its request.
_ECHOED = {
    "background",
    "instructions",
    "max_output_tokens",
    "parallel_tool_calls",
    "previous_response_id",
    "store",
    "temperature",
    "tools",
    "top_logprobs",
    "top_p",
}


class TextFormat(NamedSchema):
    type: Literal["text", "json_object", "json_schema"] = "text"

    def constraint(self) -> Constraint | None:
        if (self.type == "json_schema") != ("definition" in self.model_fields_set):
            refuse("text.format.schema", "goes with the type `json_schema`, and no other")
        kinds = {"json_schema": self.described(), "json_object": {"type": "object"}}
        return schema(kinds.get(self.type), "text.format")

    def echoed(self) -> Json:
        is_schema = self.type == "json_schema"
        return self.model_dump(by_alias=True, include=None if is_schema else {"type"})


class TextOptions(Strict):
    format: TextFormat = TextFormat()
    verbosity: Literal["medium"] = "medium"


class ResponsesRequest(ConversationParameters):
    UNSUPPORTED: ClassVar[Mapping[str, tuple[object, ...]]] = {
        "context_management": ([],),
        "conversation": (),
        "max_tool_calls": (),
        "moderation": (),
        "prompt": (),
        "reasoning": ({},),
        "truncation": ("disabled",),
    }

    input: Input = []
    instructions: str | None = None
    previous_response_id: Annotated[str, Field(max_length=200)] | None = None
    background: bool = False
    max_output_tokens: MaxTokens | None = None
    n: Literal[1] = 1
    include: Annotated[list[str], Field(max_length=32, fail_fast=True)] = []
    text: TextOptions = TextOptions()
    tools: Annotated[list[ResponsesTool], Field(max_length=MAX_TOOLS, fail_fast=True)] = []
    tool_choice: ToolChoice | None = None

    def draft(self, limits: RequestLimits) -> Draft:
        if not self.input and not self.previous_response_id:
            refuse("input", "is required", code="missing_required_parameter")
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        sampling = self.sampling(
            self.max_output_tokens, self.top_logprobs if wants_logprobs else None
        )
        constraint = self.constraint(limits, self.text.format.constraint())
        tools = tool_use(self.tools, self.tool_choice, self.parallel_tool_calls, limits)
        echoed = self.model_dump(include=_ECHOED) | {
            "text": {"format": self.text.format.echoed()},
            "tool_choice": self.tool_choice.for_responses() if self.tool_choice else "auto",
        }

        def build(images: Iterator[ImageRef]) -> JobRequest:
            messages = [Message("system", [self.instructions])] if self.instructions else []
            messages += to_messages(self.input, images)
            prompt = ChatPrompt(messages, tools, json_text(self.chat_template_kwargs))
            return JobRequest([prompt], sampling, self.stream, constraint=constraint)

        return Draft(
            model=self.model,
            build=build,
            images=[
                source
                for index, item in enumerate(self.input)
                for source in item.image_sources(f"input[{index}]")
            ],
            metadata=self.metadata,
            options=echoed,
            open_options=open_options(self),
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
            background=self.background,
            continues=self.previous_response_id,
            continues_param="previous_response_id",
            num_instructions=1 if self.instructions else 0,
        )


RESPONSES = Dialect(
    endpoint="/v1/responses",
    id_prefix="resp_",
    request=ResponsesRequest,
    body=response,
    stream=ResponseStream,
)

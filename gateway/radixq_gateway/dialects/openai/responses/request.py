"""OpenAI's /v1/responses: the request. The response is in `output.py`."""

from typing import Annotated, Literal

from pydantic import Field

from radixq_gateway.dialects.openai.constraints import NamedSchema
from radixq_gateway.dialects.openai.conversation import ConversationParameters, check_message_counts
from radixq_gateway.dialects.openai.parameters import PARAMS
from radixq_gateway.dialects.openai.responses import schemas
from radixq_gateway.dialects.openai.responses.history import CONTINUATION
from radixq_gateway.dialects.openai.responses.input import Input, to_messages
from radixq_gateway.dialects.openai.responses.output import (
    ResponseStream,
    pending_response,
    response,
    webhook_event,
)
from radixq_gateway.dialects.openai.tools import MAX_TOOLS, ResponsesTool, ToolChoice, tool_use
from radixq_gateway.translation.constraints import json_text, schema
from radixq_gateway.translation.draft import ChatDraft, Draft, DraftMessage, Json
from radixq_gateway.translation.endpoint import Endpoint, EventSchema
from radixq_gateway.translation.fields import MaxTokens
from radixq_gateway.translation.models import RequestModel, open_options
from radixq_shared.errors import refuse
from radixq_shared.jobs import Constraint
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
        kinds = {"json_schema": self.with_description(), "json_object": {"type": "object"}}
        return schema(kinds.get(self.type), "text.format")

    def echoed(self) -> Json:
        is_schema = self.type == "json_schema"
        return self.model_dump(by_alias=True, include=None if is_schema else {"type"})


class TextOptions(RequestModel):
    format: TextFormat = TextFormat()
    verbosity: Literal["medium"] = "medium"


class ResponsesRequest(ConversationParameters):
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

    @classmethod
    def check_lengths(cls, body: Json, limits: RequestLimits) -> None:
        super().check_lengths(body, limits)
        check_message_counts(body, "input", limits)

    def draft(self) -> Draft:
        if not self.input and not self.previous_response_id:
            refuse("input", "is required", code="missing_required_parameter")
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        sampling = self.sampling(
            self.max_output_tokens, self.top_logprobs if wants_logprobs else None
        )
        constraint = self.constraint(self.text.format.constraint())
        tools = tool_use(self.tools, self.tool_choice, self.parallel_tool_calls)
        echoed = self.model_dump(include=_ECHOED) | {
            "text": {"format": self.text.format.echoed()},
            "tool_choice": self.tool_choice.for_responses() if self.tool_choice else "auto",
        }
        instructions = [DraftMessage("system", [self.instructions])] if self.instructions else []
        messages = instructions + to_messages(self.input)
        return Draft(
            model=self.model,
            prompts=[ChatDraft(messages, tools, json_text(self.chat_template_kwargs))],
            sampling=sampling,
            stream=self.stream,
            constraint=constraint,
            metadata=self.metadata,
            options=echoed,
            open_options=open_options(self),
            keep_content=self.store,
            cache_key=self.prompt_cache_key,
            background=self.background,
            continues=self.previous_response_id,
        )


RESPONSES = Endpoint(
    path="/v1/responses",
    id_prefix="resp_",
    request=ResponsesRequest,
    params=PARAMS | {"prompts": "input"},
    body=response,
    body_schema=schemas.Response,
    stream=ResponseStream,
    event_schema=EventSchema(schemas.ResponseEvent),
    pending_body=pending_response,
    webhook_event=webhook_event,
    continuation=CONTINUATION,
)

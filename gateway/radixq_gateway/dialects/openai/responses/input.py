"""The `input` of a Responses request, and the items that list it again."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, PlainValidator, field_validator

from radixq_gateway.dialects.openai.chat_messages import Arguments
from radixq_gateway.dialects.openai.responses.output import call_item, reasoning_item
from radixq_gateway.translation.draft import DraftMessage, ImageSource, Json, PartSource
from radixq_gateway.translation.models import RequestModel
from radixq_shared.jobs import ImageRef, Message, ToolCall


class InputText(RequestModel):
    type: Literal["input_text", "output_text"]
    text: str


class InputRefusal(RequestModel):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class InputImage(RequestModel):
    type: Literal["input_image"]
    image_url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"

    def source(self, param: str) -> ImageSource:
        return ImageSource(param, self.image_url, "low" if self.detail == "low" else "auto")


Content = Annotated[InputText | InputImage | InputRefusal, Field(discriminator="type")]


def _as_content(content: Any) -> Any:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


Contents = Annotated[
    list[Content],
    Field(fail_fast=True),
    BeforeValidator(_as_content, json_schema_input_type=str | list[Content]),
]


class InputMessage(RequestModel):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Contents
    tool_calls: Any = None  # chat's spelling, which must not be ignored like other fields

    @field_validator("tool_calls")
    @classmethod
    def _refuse_calls(cls, calls: Any) -> None:
        if calls:
            raise ValueError("send each call as a `function_call` item")

    def to_message(self, param: str) -> DraftMessage:
        role = "system" if self.role == "developer" else self.role
        return DraftMessage(role, _parts(self.content, f"{param}.content"))


class InputCall(RequestModel):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: Arguments = "{}"

    def to_message(self, param: str) -> DraftMessage:
        call = ToolCall(self.call_id, self.name, self.arguments)
        return DraftMessage("assistant", [], tool_calls=[call])


class InputCallOutput(RequestModel):
    type: Literal["function_call_output"]
    call_id: str
    output: Contents

    def to_message(self, param: str) -> DraftMessage:
        return DraftMessage(
            "tool", _parts(self.output, f"{param}.output"), tool_call_id=self.call_id
        )


class ReasoningText(RequestModel):
    text: str


class InputReasoning(RequestModel):
    type: Literal["reasoning"]
    content: Annotated[list[ReasoningText], Field(fail_fast=True)] = []
    summary: Annotated[list[ReasoningText], Field(fail_fast=True)] = []

    def to_message(self, param: str) -> DraftMessage:
        thought = "".join(part.text for part in self.content)
        summary = "\n\n".join(part.text for part in self.summary)
        return DraftMessage("assistant", [], reasoning=thought or summary)


Item = InputMessage | InputCall | InputCallOutput | InputReasoning


def _as_item(value: Any) -> Item:
    """A message need not state its type, so pydantic cannot tell the items apart by itself."""
    match value:
        case {"type": "function_call"}:
            return InputCall.model_validate(value)
        case {"type": "function_call_output"}:
            return InputCallOutput.model_validate(value)
        case {"type": "reasoning"}:
            return InputReasoning.model_validate(value)
    return InputMessage.model_validate(value)


def _as_items(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Input = Annotated[
    list[Annotated[Item, PlainValidator(_as_item)]],
    Field(fail_fast=True),
    BeforeValidator(_as_items, json_schema_input_type=str | list[Item]),
]


def _parts(contents: list[Content], param: str) -> list[str | PartSource]:
    return [
        part.source(f"{param}[{index}]") if isinstance(part, InputImage) else part.text
        for index, part in enumerate(contents)
    ]


def to_messages(items: list[Item]) -> list[DraftMessage]:
    """One turn's thinking, text and calls are separate items here, and one message to a model."""
    turns: list[list[DraftMessage]] = []
    has_text = has_calls = False  # the last turn
    for message in (item.to_message(f"input[{index}]") for index, item in enumerate(items)):
        is_reply = turns and turns[-1][0].role == message.role == "assistant"
        # Text after a call stays in the call's turn, or it would part the call from its result.
        if not is_reply or (has_text and message.parts and not has_calls):
            turns.append([])
            has_text = has_calls = False
        turns[-1].append(message)
        has_text |= bool(message.parts)
        has_calls |= bool(message.tool_calls)
    return [_joined(turn) for turn in turns]


def _joined(turn: list[DraftMessage]) -> DraftMessage:
    return replace(
        turn[0],
        parts=[part for message in turn for part in message.parts],
        tool_calls=[call for message in turn for call in message.tool_calls],
        reasoning="".join(message.reasoning for message in turn),
    )


def input_items(messages: list[Message], image_urls: Mapping[str, str]) -> list[Json]:
    """Without their ids. `image_urls` is by SHA-256."""
    items = (item for message in messages for item in _items(message, image_urls))
    return [item | {"status": "completed"} for item in items]


def _items(message: Message, image_urls: Mapping[str, str]) -> Iterator[Json]:
    def content(part: str | ImageRef) -> Json:
        if isinstance(part, ImageRef):
            url = image_urls.get(part.sha256)
            return {"type": "input_image", "image_url": url, "detail": part.detail}
        if message.role == "assistant":
            return {"type": "output_text", "text": part, "annotations": []}
        return {"type": "input_text", "text": part}

    parts = [content(part) for part in message.parts]
    if message.reasoning:
        yield reasoning_item(message.reasoning)
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.tool_call_id, "output": parts}
    elif any(message.parts) or not (message.reasoning or message.tool_calls):
        yield {"type": "message", "role": message.role, "content": parts}
    yield from map(call_item, message.tool_calls)

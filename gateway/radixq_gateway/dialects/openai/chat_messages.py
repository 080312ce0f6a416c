"""The `messages` of a chat request."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import DraftMessage, FileSource, ImageSource, Json, PartSource
from radixq_gateway.translation.models import RequestModel, Unsupported
from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatEnding, ToolCall


class TextPart(RequestModel):
    type: Literal["text"]
    text: str


class RefusalPart(RequestModel):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class ImageUrl(RequestModel):
    UNSUPPORTED = {"max_dynamic_patch": (), "min_dynamic_patch": (), "max_long_side_pixel": ()}

    url: str | None = None
    file_id: str | None = None
    detail: Literal["auto", "low", "high", "original"] = "auto"

    def source(self, param: str) -> PartSource:
        detail: Literal["low", "auto"] = "low" if self.detail == "low" else "auto"
        if self.file_id and not self.url:
            return FileSource(param, id=self.file_id, detail=detail, must_be_image=True)
        if self.file_id or self.url is None:
            refuse(param, "must have either a `url` or a `file_id`")
        return ImageSource(param, self.url, detail)


class ImagePart(RequestModel):
    type: Literal["image_url"]
    image_url: Annotated[
        ImageUrl,
        BeforeValidator(
            lambda value: {"url": value} if isinstance(value, str) else value,
            json_schema_input_type=ImageUrl | str,
        ),
    ]

    def source(self, param: str) -> PartSource:
        return self.image_url.source(param)


class ImageFilePart(RequestModel):
    type: Literal["image_file"]
    image_file: ImageUrl

    def source(self, param: str) -> PartSource:
        return self.image_file.source(param)


class InputFile(RequestModel):
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None
    detail: Literal["auto", "low", "high"] = "auto"


class FilePart(RequestModel):
    type: Literal["file"]
    file: InputFile

    def source(self, param: str) -> PartSource:
        file = self.file
        return FileSource(
            param, id=file.file_id, data=file.file_data, filename=file.filename, detail=file.detail
        )


Part = Annotated[
    TextPart | ImagePart | ImageFilePart | FilePart | RefusalPart, Field(discriminator="type")
]
Parts = Annotated[list[Part], Field(fail_fast=True)]


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


# Some clients send a past call's arguments back as the object that they parsed.
Arguments = Annotated[
    str,
    BeforeValidator(
        lambda value: json_text(value) if isinstance(value, dict) else value,
        json_schema_input_type=str | Json,
    ),
]


class FunctionCall(RequestModel):
    ECHOED = {"parsed_arguments"}

    name: str
    arguments: Arguments = "{}"


class ChatToolCall(RequestModel):
    ECHOED = {"type", "index"}

    id: str
    function: FunctionCall


class ChatMessage(RequestModel):
    UNSUPPORTED: ClassVar[Unsupported] = {"audio": ({},), "function_call": ({},), "tools": ([],)}
    ECHOED = {"annotations", "parsed"}

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: (
        Annotated[Parts, BeforeValidator(_as_parts, json_schema_input_type=str | list[Part])] | None
    ) = None
    name: str | None = None
    tool_calls: Annotated[list[ChatToolCall], Field(fail_fast=True)] = Field(default_factory=list)
    tool_call_id: str | None = None
    reasoning_content: str = ""
    reasoning: str = ""  # the same, as vLLM and OpenRouter spell it
    refusal: str = ""
    prefix: bool = False  # continue this message, as DeepSeek and Mistral spell it
    partial: bool = False  # the same, as Kimi spells it
    images: Any = None  # Ollama's, which is refused with advice

    def to_message(self, param: str) -> DraftMessage:
        self._check(param)
        parts: list[str | PartSource] = [
            part.text
            if isinstance(part, TextPart | RefusalPart)
            else part.source(f"{param}.content[{index}]")
            for index, part in enumerate(self.content or ())
        ]
        return DraftMessage(
            role="system" if self.role == "developer" else self.role,
            parts=[*parts, self.refusal] if self.refusal else parts,
            name=self.name,
            tool_calls=[
                ToolCall(call.id, call.function.name, call.function.arguments)
                for call in self.tool_calls
            ],
            tool_call_id=self.tool_call_id,
            reasoning=self.reasoning_content or self.reasoning,
        )

    def _check(self, param: str) -> None:
        if self.images:
            reason = "is not supported. Send each image as an `image_url` part of `content`"
            refuse(f"{param}.images", reason, code="unsupported_parameter")
        if self.content is None and self.role != "assistant":
            refuse(f"{param}.content", "is required", code="missing_required_parameter")


def chat_ending(
    messages: Sequence[ChatMessage], add_generation_prompt: bool | None, continues: bool
) -> ChatEnding:
    """`continues` is vLLM's `continue_final_message`."""
    for index, message in enumerate(messages):
        if message.prefix or message.partial:
            if index < len(messages) - 1:
                field = "prefix" if message.prefix else "partial"
                refuse(f"messages[{index}].{field}", "goes only with the last message")
            continues = True
    if continues and add_generation_prompt:
        refuse("add_generation_prompt", "cannot be true when the last message is continued")
    return "continue" if continues else "closed" if add_generation_prompt is False else "reply"

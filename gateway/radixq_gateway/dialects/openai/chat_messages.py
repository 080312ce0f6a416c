"""The `messages` of a chat request."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from radixq_gateway.dialects.base import ImageSource, Json, Strict
from radixq_gateway.dialects.constraints import json_text
from radixq_shared.errors import refuse
from radixq_shared.jobs import ImageRef, Message, ToolCall


class Tolerant(Strict):
    """Clients send earlier answers back with whatever fields those came with."""

    model_config = ConfigDict(extra="ignore")


class TextPart(Tolerant):
    type: Literal["text"]
    text: str


class RefusalPart(Tolerant):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class ImageUrl(Tolerant):
    url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


class ImagePart(Tolerant):
    type: Literal["image_url"]
    image_url: Annotated[
        ImageUrl,
        BeforeValidator(
            lambda value: {"url": value} if isinstance(value, str) else value,
            json_schema_input_type=ImageUrl | str,
        ),
    ]


Part = Annotated[TextPart | ImagePart | RefusalPart, Field(discriminator="type")]

# Lists stop at their first bad item, or a large body could cost an error for each of its bytes.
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


class FunctionCall(Tolerant):
    name: str
    arguments: Arguments = "{}"


class ChatToolCall(Tolerant):
    id: str
    function: FunctionCall


class ChatMessage(Tolerant):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: (
        Annotated[Parts, BeforeValidator(_as_parts, json_schema_input_type=str | list[Part])] | None
    ) = None
    name: str | None = None
    tool_calls: Annotated[list[ChatToolCall], Field(fail_fast=True)] = Field(default_factory=list)
    function_call: None = None  # its deprecated forerunner, which no template understands
    tool_call_id: str | None = None
    reasoning_content: str = ""
    reasoning: str = ""  # the same, as vLLM and OpenRouter spell it
    refusal: str = ""
    # These would change the answer, so they are refused and not ignored like other fields.
    prefix: bool = False  # continue this message, as DeepSeek and Mistral spell it
    partial: bool = False  # the same, as Kimi spells it
    audio: Any = None
    images: Any = None

    def check(self, param: str) -> None:
        for field in ("prefix", "partial", "audio"):
            if getattr(self, field):
                refuse(f"{param}.{field}", "is not supported", code="unsupported_parameter")
        if self.images:
            reason = "is not supported. Send each image as an `image_url` part of `content`"
            refuse(f"{param}.images", reason, code="unsupported_parameter")
        if self.content is None and self.role != "assistant":
            refuse(f"{param}.content", "is required", code="missing_required_parameter")

    def image_sources(self, param: str) -> Iterator[ImageSource]:
        for index, part in enumerate(self.content or ()):
            if isinstance(part, ImagePart):
                url, low = part.image_url.url, part.image_url.detail == "low"
                yield ImageSource(url, "low" if low else "auto", f"{param}.content[{index}]")

    def to_message(self, images: Iterator[ImageRef]) -> Message:
        parts = [next(images) if isinstance(p, ImagePart) else p.text for p in self.content or ()]
        return Message(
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

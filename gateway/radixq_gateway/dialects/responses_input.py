"""The `input` of a Responses request, and the items that list it again."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.base import ImageSource, Json
from radixq_gateway.dialects.chat_messages import Tolerant
from radixq_shared.jobs import ImageRef, Message


class InputText(Tolerant):
    type: Literal["input_text", "output_text"]
    text: str


class InputRefusal(Tolerant):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class InputImage(Tolerant):
    type: Literal["input_image"]
    image_url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


Content = Annotated[InputText | InputImage | InputRefusal, Field(discriminator="type")]


def _as_content(content: Any) -> Any:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


class InputMessage(Tolerant):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Content],
        Field(fail_fast=True),
        BeforeValidator(_as_content, json_schema_input_type=str | list[Content]),
    ]

    def image_sources(self, param: str) -> Iterator[ImageSource]:
        for index, part in enumerate(self.content):
            if isinstance(part, InputImage):
                where, low = f"{param}.content[{index}]", part.detail == "low"
                yield ImageSource(part.image_url, "low" if low else "auto", where)

    def to_message(self, images: Iterator[ImageRef]) -> Message:
        parts = [next(images) if isinstance(p, InputImage) else p.text for p in self.content]
        return Message("system" if self.role == "developer" else self.role, parts)


def _as_messages(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Input = Annotated[
    list[InputMessage],
    Field(fail_fast=True),
    BeforeValidator(_as_messages, json_schema_input_type=str | list[InputMessage]),
]


def input_items(messages: list[Message], image_urls: Mapping[str, str]) -> list[Json]:
    """Without their ids. `image_urls` is by SHA-256."""
    return [_message_item(message, image_urls) for message in messages]


def _message_item(message: Message, image_urls: Mapping[str, str]) -> Json:
    def content(part: str | ImageRef) -> Json:
        if isinstance(part, ImageRef):
            url = image_urls.get(part.sha256)
            return {"type": "input_image", "image_url": url, "detail": part.detail}
        if message.role == "assistant":
            return {"type": "output_text", "text": part, "annotations": []}
        return {"type": "input_text", "text": part}

    item = {"type": "message", "role": message.role, "status": "completed"}
    return item | {"content": [content(part) for part in message.parts]}

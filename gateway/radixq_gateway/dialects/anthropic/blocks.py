"""The content blocks of a request's messages, and the parts that each becomes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.anthropic import signatures
from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import FileSource, ImageSource, Json, PartSource
from radixq_gateway.translation.models import RequestModel, Unsupported
from radixq_shared.errors import refuse
from radixq_shared.jobs import ToolCall

T = TypeVar("T")
Parts = Iterator[str | PartSource]

_PDF = "application/pdf"
_NO_CITATIONS: Unsupported = {"citations": ({}, {"enabled": False})}


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_or(blocks: Any) -> BeforeValidator:
    """Lets a string stand for a list of one text block."""
    return BeforeValidator(_as_blocks, json_schema_input_type=str | blocks)


Blocks = Annotated[list[Annotated[T, Field(discriminator="type")]], Field(fail_fast=True)]


class Block(RequestModel):
    cache_control: Json = {}  # a hint: every prefix is cached anyway


class ContentBlock(Block):
    """A block that the model sees as text and images."""

    @abstractmethod
    def parts(self, param: str) -> Parts: ...


def parts_of(blocks: Sequence[ContentBlock], param: str) -> Parts:
    for index, block in enumerate(blocks):
        yield from block.parts(f"{param}[{index}]")


def _required(value: T | None, param: str) -> T:
    if value is None:
        refuse(param, "is required", code="missing_required_parameter")
    return value


class TextBlock(ContentBlock):
    ECHOED = {"citations", "parsed_output"}

    type: Literal["text"]
    text: str

    def parts(self, param: str) -> Parts:
        yield self.text


class ImageBlockSource(RequestModel):
    type: Literal["base64", "url", "file"]
    data: str | None = None
    media_type: str = ""  # the bytes say more reliably what they are
    url: str | None = None
    file_id: str | None = None


class ImageBlock(ContentBlock):
    UNSUPPORTED: ClassVar[Unsupported] = {"transformations": ({}, {"oversized_image": "downsize"})}

    type: Literal["image"]
    source: ImageBlockSource

    def parts(self, param: str) -> Parts:
        source = self.source
        match source.type:
            case "base64":
                data = _required(source.data, f"{param}.source.data")
                yield ImageSource(
                    param, data if data.startswith("data:") else f"data:;base64,{data}"
                )
            case "url":
                yield ImageSource(param, _required(source.url, f"{param}.source.url"))
            case "file":
                file_id = _required(source.file_id, f"{param}.source.file_id")
                yield FileSource(param, id=file_id, must_be_image=True)


_TextsAndImages = Blocks[TextBlock | ImageBlock]


class DocumentSource(RequestModel):
    type: Literal["text", "content", "file", "base64", "url"]
    data: str | None = None
    media_type: str = ""
    content: Annotated[_TextsAndImages, text_or(_TextsAndImages)] | None = None
    url: str | None = None
    file_id: str | None = None

    def parts(self, param: str) -> Parts:
        match self.type:
            case "text":
                yield _required(self.data, f"{param}.data")
            case "content":
                yield from parts_of(_required(self.content, f"{param}.content"), f"{param}.content")
            case "file":
                file_id = _required(self.file_id, f"{param}.file_id")
                yield FileSource(param, id=file_id, is_enclosed=True)
            case "base64":
                data, is_pdf = _required(self.data, f"{param}.data"), self.media_type == _PDF
                yield FileSource(param, data=data, claims_pdf=is_pdf, is_enclosed=True)
            case "url":  # which is always that of a PDF
                url = _required(self.url, f"{param}.url")
                yield FileSource(param, url=url, claims_pdf=True, is_enclosed=True)


class DocumentBlock(ContentBlock):
    UNSUPPORTED = _NO_CITATIONS

    type: Literal["document"]
    source: DocumentSource
    title: str = ""
    context: str = ""

    def parts(self, param: str) -> Parts:
        content = self.source.parts(f"{param}.source")
        return _enclosed("document", content, title=self.title, context=self.context)


class SearchResultBlock(ContentBlock):
    UNSUPPORTED = _NO_CITATIONS

    type: Literal["search_result"]
    source: str
    title: str
    content: Blocks[TextBlock]

    def parts(self, param: str) -> Parts:
        content = parts_of(self.content, f"{param}.content")
        return _enclosed("search_result", content, title=self.title, source=self.source)


def _enclosed(tag: str, content: Parts, **labels: str) -> Parts:
    """Tags tell the model where the content ends and the user's own words begin."""
    heading = "".join(f"<{name}>{text}</{name}>\n" for name, text in labels.items() if text)
    text = [f"<{tag}>\n{heading}"]
    for part in content:
        if isinstance(part, str):
            text.append(f"{part}\n")
        else:
            yield from ("".join(text), part)
            text = ["\n"]
    yield "".join([*text, f"</{tag}>"])


class ThinkingBlock(Block):
    type: Literal["thinking"]
    thinking: str = ""
    signature: str = ""

    @property
    def reasoning(self) -> str:
        return self.thinking or signatures.omitted_thinking(self.signature)


class RedactedThinkingBlock(Block):
    """Only Anthropic can decrypt it."""

    type: Literal["redacted_thinking"]
    data: str = ""


class ToolUseBlock(Block):
    ECHOED = {"caller"}

    type: Literal["tool_use"]
    id: str
    name: str
    input: Json = {}

    def call(self) -> ToolCall:
        return ToolCall(self.id, self.name, json_text(self.input))


class ToolReferenceBlock(ContentBlock):
    """The result of a client's search among its deferred tools."""

    type: Literal["tool_reference"]
    tool_name: str

    def parts(self, param: str) -> Parts:
        yield f"The tool {self.tool_name} is now available."


AnyContent = TextBlock | ImageBlock | DocumentBlock | SearchResultBlock
_ResultBlocks = Blocks[AnyContent | ToolReferenceBlock]


class ToolResultBlock(Block):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[_ResultBlocks, text_or(_ResultBlocks)] = []
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"

    def parts(self, param: str) -> list[str | PartSource]:
        parts = list(parts_of(self.content, f"{param}.content"))
        if not self.is_error and self.status == "completed":
            return parts
        match parts:  # chat templates have no flag for a failure
            case [str(first), *others]:
                return [f"Error: {first}", *others]
        return ["Error", *parts]

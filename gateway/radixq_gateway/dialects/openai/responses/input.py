"""The items that a client sends, as a request's `input` or to a conversation."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator

from radixq_gateway.dialects.openai.chat_messages import Arguments
from radixq_gateway.dialects.openai.responses.content import Contents, listed_parts, to_parts
from radixq_gateway.dialects.openai.responses.custom_input import as_arguments
from radixq_gateway.dialects.openai.responses.items import decode
from radixq_gateway.dialects.openai.responses.tool_names import ToolName
from radixq_gateway.dialects.openai.responses.tools import Tools, echoed_tools, hosted_tools
from radixq_gateway.dialects.openai.responses.unions import by_type
from radixq_gateway.translation.draft import DraftMessage, Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import ToolCall

# The calls and results of tools that are built into OpenAI's servers or models.
_HOSTED_CALLS = (
    "apply_patch clock code_interpreter computer file_search image_generation local_shell mcp "
    "shell tool_search video_metadata video_read web_search"
)
HOSTED_TYPES = {
    *(f"{tool}_call{end}" for tool in _HOSTED_CALLS.split() for end in ("", "_output")),
    *("mcp_approval_request", "mcp_approval_response", "mcp_list_tools", "tool_search_output"),
    *("program", "program_output"),
}

_SUMMARISE = (
    "Summarise the conversation so far for an assistant that will continue it from your summary "
    "alone. Include the task, what has been done and decided, the details that are still needed, "
    "and what remains to do. Reply with the summary only."
)


class Item(RequestModel):
    ECHOED = {"status", "created_by", "parsed_arguments"}

    id: str | None = Field(None, exclude=True)  # stored requests' digests were made without it

    @abstractmethod
    def to_message(self, param: str) -> DraftMessage | None:
        """None if the item adds no message."""

    def ignored(self, param: str) -> Iterator[str]:
        return iter(())

    def listed(self) -> Json:
        """As a conversation lists it, without its id and status."""
        return self.model_dump(exclude_none=True)


class InputMessage(Item):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: Contents
    phase: Literal["commentary", "final_answer"] | None = None  # no chat template has a use for it
    tool_calls: Any = None  # chat's spelling, which is refused with advice

    @field_validator("tool_calls")
    @classmethod
    def _refuse_calls(cls, calls: Any) -> None:
        if calls:
            raise ValueError("send each call as a `function_call` item")

    def to_message(self, param: str) -> DraftMessage:
        role = "system" if self.role == "developer" else self.role
        return DraftMessage(role, to_parts(self.content, f"{param}.content"))

    def listed(self) -> Json:
        return super().listed() | {"content": listed_parts(self.content, self.role)}


class _Call(Item):
    call_id: str
    name: str
    namespace: str | None = None

    def _message(self, arguments: str) -> DraftMessage:
        call = ToolCall(self.call_id, ToolName(self.name, self.namespace).for_model, arguments)
        return DraftMessage("assistant", [], tool_calls=[call])


class InputCall(_Call):
    type: Literal["function_call"]
    arguments: Arguments = "{}"

    def to_message(self, param: str) -> DraftMessage:
        return self._message(self.arguments)


class InputCustomCall(_Call):
    type: Literal["custom_tool_call"]
    input: str = ""

    def to_message(self, param: str) -> DraftMessage:
        return self._message(as_arguments(self.input))


class InputCallOutput(Item):
    ECHOED = {*Item.ECHOED, "name", "namespace"}

    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str
    output: Contents

    def to_message(self, param: str) -> DraftMessage:
        parts = to_parts(self.output, f"{param}.output")
        return DraftMessage("tool", parts, tool_call_id=self.call_id)

    def listed(self) -> Json:
        parts = listed_parts(self.output, "tool")
        is_text = len(parts) == 1 and "text" in parts[0]
        return super().listed() | {"output": parts[0]["text"] if is_text else parts}


class ReasoningText(RequestModel):
    ECHOED = {"type"}

    text: str


class InputReasoning(Item):
    type: Literal["reasoning"]
    content: Annotated[list[ReasoningText], Field(fail_fast=True)] = []
    summary: Annotated[list[ReasoningText], Field(fail_fast=True)] = []
    encrypted_content: str | None = None

    def to_message(self, param: str) -> DraftMessage | None:
        text = (
            "".join(part.text for part in self.content)
            or decode(self.encrypted_content or "")
            or "\n\n".join(part.text for part in self.summary)
        )
        return DraftMessage("assistant", [], reasoning=text) if text else None

    def ignored(self, param: str) -> Iterator[str]:
        if self.encrypted_content and decode(self.encrypted_content) is None:
            yield f"{param}.encrypted_content"

    def listed(self) -> Json:
        return super().listed() | {
            "content": [{"type": "reasoning_text", "text": part.text} for part in self.content],
            "summary": [{"type": "summary_text", "text": part.text} for part in self.summary],
        }


class AdditionalTools(Item):
    """Tools that join the request's own."""

    type: Literal["additional_tools"]
    role: Literal["developer"] = "developer"
    tools: Tools

    def to_message(self, param: str) -> None:
        return None

    def ignored(self, param: str) -> Iterator[str]:
        yield from hosted_tools(self.tools, f"{param}.tools")

    def listed(self) -> Json:
        return super().listed() | {"tools": echoed_tools(self.tools)}


class CompactionTrigger(Item):
    """Asks for a summary of the items before it, which comes back as a `compaction`."""

    type: Literal["compaction_trigger"]

    def to_message(self, param: str) -> DraftMessage:
        return DraftMessage("user", [_SUMMARISE])


class InputCompaction(Item):
    type: Literal["compaction"]
    encrypted_content: str

    def to_message(self, param: str) -> DraftMessage:
        if (summary := decode(self.encrypted_content)) is None:
            refuse(param, "is another server's `compaction`, which only that server can read")
        return DraftMessage("user", [f"A summary of the conversation so far:\n\n{summary}"])


class HostedItem(RequestModel):
    """It is left out, as its tool is. What the model made of it is in the message after it."""

    type: Annotated[str, Field(max_length=100)]

    @field_validator("type")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in HOSTED_TYPES:
            raise ValueError(f"items of the type {kind!r} are not supported")
        return kind


class ItemReference(RequestModel):
    type: Literal["item_reference"] = "item_reference"
    id: Annotated[str, Field(max_length=200)]


def _implied_type(item: Json) -> str:
    is_reference = "id" in item and "role" not in item and "content" not in item
    return "item_reference" if is_reference else "message"


_AnyItem = (
    InputMessage
    | InputCall
    | InputCustomCall
    | InputCallOutput
    | InputReasoning
    | AdditionalTools
    | CompactionTrigger
    | InputCompaction
)
_ITEMS = get_args(_AnyItem)
SentItem = Annotated[
    _AnyItem | ItemReference | HostedItem,
    by_type(*_ITEMS, ItemReference, others=HostedItem, implied=_implied_type),
]


def _as_items(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Input = Annotated[
    list[SentItem],
    Field(fail_fast=True),
    BeforeValidator(_as_items, json_schema_input_type=str | list[SentItem]),
]
# An item, and where the request has it.
Located = tuple[str, Item]


_STORED: TypeAdapter[Item] = TypeAdapter(Annotated[Item, by_type(*_ITEMS)])


def stored_item(item: Json) -> Item:
    return _STORED.validate_python(item)


def located(items: list[SentItem], param: str) -> list[Located]:
    """Without references and hosted tools' items."""
    return [(f"{param}[{i}]", item) for i, item in enumerate(items) if isinstance(item, Item)]


def ignored_in(items: list[SentItem], param: str) -> Iterator[str]:
    for index, item in enumerate(items):
        if isinstance(item, HostedItem):
            yield f"{param}[{index}].{item.type}"
        elif isinstance(item, Item):
            yield from item.ignored(f"{param}[{index}]")

"""A request's tools, and the choice among them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from radixq_gateway.dialects.anthropic.blocks import Block
from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import Tool, ToolUse

MAX_TOOLS = 1024  # an agent lists all the tools of its MCP servers, and defers most of them

_Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.-]{1,128}$")]


class ToolDefinition(Block):
    """A tool of any type but `custom` is one that Anthropic runs, or that only Claude knows."""

    UNSUPPORTED = {"parameters": (), "schema": ()}
    SYNONYMS = [["input_schema", *UNSUPPORTED]]

    type: _Name = "custom"
    name: _Name
    description: str = ""
    input_schema: Json = {"type": "object", "properties": {}}
    input_examples: Annotated[list[Json], Field(fail_fast=True)] = []
    strict: bool = False
    eager_input_streaming: bool = False
    defer_loading: bool = False
    allowed_callers: Annotated[list[str], Field(fail_fast=True)] = ["direct"]

    @property
    def is_offered(self) -> bool:
        return self.type == "custom" and "direct" in self.allowed_callers

    def tool(self) -> Tool:
        if self.input_schema.get("type", "object") != "object":
            refuse("tools", f"has {self.name!r}, whose `input_schema` is not of the type `object`")
        examples = (f"Example input: {json_text(example)}" for example in self.input_examples)
        description = "\n".join(filter(None, [self.description, *examples]))
        return Tool(self.name, description, json_text(self.input_schema), self.strict)


def _without_hosted_settings(tool: Any) -> Any:
    match tool:
        case {"type": "function"}:
            raise ValueError("it is in OpenAI's format. Give it a `name` and an `input_schema`")
        case {"type": str(kind)} if kind != "custom":
            return {"type": kind, "name": tool.get("name") or kind}
    return tool


AnyTool = Annotated[ToolDefinition, BeforeValidator(_without_hosted_settings)]


class ToolChoice(RequestModel):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class Toolbox:
    """The tools of a request, as its messages load, add and remove them."""

    def __init__(self, tools: Sequence[ToolDefinition]) -> None:
        self._tools = {tool.name: tool for tool in tools if tool.is_offered}
        if len(self._tools) < sum(tool.is_offered for tool in tools):
            refuse("tools", "has two tools of one name")
        self._left_out = [tool for tool in tools if not tool.is_offered]
        # Without the hosted search, nothing would ever load the deferred tools.
        loads_all = any(tool.type.startswith("tool_search_tool") for tool in tools)
        self._shown = {n: t for n, t in self._tools.items() if loads_all or not t.defer_loading}

    @property
    def ignored(self) -> list[str]:
        return [f"tools.{tool.name}" for tool in self._left_out]

    @property
    def eager(self) -> list[str]:
        """The names of the tools whose input is streamed while it is written."""
        return [name for name, t in self._shown.items() if t.strict or t.eager_input_streaming]

    def add(self, tool: ToolDefinition) -> None:
        if tool.is_offered:
            self._tools[tool.name] = self._shown[tool.name] = tool
        else:
            self._left_out.append(tool)

    def load(self, name: str) -> None:
        if name in self._tools:
            self._shown[name] = self._tools[name]

    def remove(self, name: str) -> None:
        self._shown.pop(name, None)

    def use(self, choice: ToolChoice) -> ToolUse | None:
        allowed = [self._load_chosen(choice.name)] if choice.type == "tool" else sorted(self._shown)
        if choice.type == "any" and not allowed:
            refuse("tool_choice", "requires a call, but `tools` has no custom tool")
        if choice.type == "none" or not allowed:
            return None
        if len(self._shown) > MAX_TOOLS:
            refuse("messages", f"adds tools, so that there are more than {MAX_TOOLS}")
        parallel = choice.type != "tool" and not choice.disable_parallel_tool_use
        tools = [each.tool() for each in self._shown.values()]
        return ToolUse(tools, allowed, choice.type != "auto", parallel)

    def _load_chosen(self, name: str | None) -> str:
        if name is None:
            refuse("tool_choice.name", "is required", code="missing_required_parameter")
        if name not in self._tools:
            is_hosted = any(tool.name == name for tool in self._left_out)
            problem = "radixq does not run" if is_hosted else "is not in `tools`"
            refuse("tool_choice", f"names {name[:128]!r}, which {problem}")
        self.load(name)
        return name

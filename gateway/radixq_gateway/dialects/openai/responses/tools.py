"""The `tools` of a Responses request, and the choice among them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, field_validator

from radixq_gateway.dialects.openai import tools as shared
from radixq_gateway.dialects.openai.responses import custom_input
from radixq_gateway.dialects.openai.responses.tool_names import ToolName
from radixq_gateway.dialects.openai.responses.unions import by_type
from radixq_gateway.dialects.openai.tools import Choice, Function, Name, tool_use
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_gateway.translation.unknown_fields import intended_field
from radixq_shared.errors import refuse
from radixq_shared.jobs import InputGrammar, Tool, ToolUse

MAX_TOOLS = 1024  # an agent offers every tool of its MCP servers
_OUR_TYPES = frozenset({"function", "custom", "namespace"})


class FunctionTool(Function):
    UNSUPPORTED = {**Function.UNSUPPORTED, "function": ()}  # chat's spelling

    type: Literal["function"]


class PlainText(RequestModel):
    type: Literal["text"]


class Grammar(RequestModel):
    type: Literal["grammar"]
    syntax: Literal["lark", "regex"]
    definition: str


class CustomTool(RequestModel):
    type: Literal["custom"]
    name: Name
    description: str = ""
    format: Annotated[PlainText | Grammar, by_type(PlainText, Grammar)] = PlainText(type="text")

    def to_tool(self) -> Tool:
        tool = Tool(self.name, self.description, custom_input.PARAMETERS, strict=True)
        if isinstance(self.format, PlainText):
            return tool
        grammar = InputGrammar(self.format.syntax, self.format.definition)
        kind = "Lark grammar" if grammar.syntax == "lark" else "regular expression"
        shown = f"{self.description}\n\n`input` must match this {kind}:\n{grammar.definition}"
        return replace(tool, description=shown.lstrip(), grammar=grammar)


class Namespace(RequestModel):
    type: Literal["namespace"]
    name: Name
    description: str = ""
    tools: Annotated[
        list[Annotated[FunctionTool | CustomTool, by_type(FunctionTool, CustomTool)]],
        Field(max_length=MAX_TOOLS, fail_fast=True),
    ]


class HostedTool(RequestModel):
    """A tool that is built into OpenAI's servers or models. Its settings may hold credentials."""

    type: Annotated[str, Field(max_length=100)]

    @field_validator("type")
    @classmethod
    def _refuse_near_miss(cls, kind: str) -> str:
        if intended := intended_field(kind, _OUR_TYPES, _OUR_TYPES, {}):
            raise ValueError(f"{kind!r} is not a type of tool, but {intended!r} is")
        return kind


AnyTool = FunctionTool | CustomTool | Namespace | HostedTool
Tools = Annotated[
    list[Annotated[AnyTool, by_type(FunctionTool, CustomTool, Namespace, others=HostedTool)]],
    Field(max_length=MAX_TOOLS, fail_fast=True),
]


def _as_functions(choice: Any) -> Any:
    """The choice as chat would have it, with each tool under the model's name for it."""
    match choice:
        case {"type": "allowed_tools", "mode": mode, "tools": [_, *_] as tools}:
            if ours := [_as_function(tool) for tool in tools if not _is_hosted(tool)]:
                return choice | {"tools": ours}
            return _as_functions(tools[0]) if mode == "required" else "none"
        case {"type": "allowed_tools" | "any" | "none" | "auto" | "required"}:
            return choice
        case {"type": str(kind)} if _is_hosted(choice):
            raise ValueError(f"it demands the tool {kind[:100]!r}, which this server does not run")
    return _as_function(choice)


def _is_hosted(tool: Any) -> bool:
    kind = tool.get("type") if isinstance(tool, dict) else None
    return kind not in (None, *_OUR_TYPES)


def _as_function(tool: Any) -> Any:
    match tool:
        case {"name": str(name), "namespace": str(namespace)}:
            return {"type": "function", "name": ToolName(name, namespace).for_model}
        case {"type": "custom" | "namespace"}:
            return tool | {"type": "function"}
    return tool


ToolChoice = Annotated[
    shared.ToolChoice, BeforeValidator(_as_functions, json_schema_input_type=str | Json)
]


class Toolbox:
    """A request's tools as the functions that its model is offered."""

    def __init__(self, tools: Sequence[AnyTool], choice: Choice | None) -> None:
        self._given = tools
        offered = [each for tool in tools for each in _flattened(tool)]
        if len(offered) > MAX_TOOLS:
            refuse("tools", f"has more than {MAX_TOOLS} tools in all", code="limit_exceeded")
        self._functions = [function for _, function in offered]
        # A client or a model may leave out the namespace of a name that only one tool has.
        uses = Counter(name.name for name, _ in offered)
        self._names = {name.name: name for name, _ in offered if uses[name.name] == 1}
        self._names |= {name.for_model: name for name, _ in offered}
        self._choice = self._resolved(choice or Choice())

    def use(self, parallel: bool) -> ToolUse | None:
        hosted = [tool.type for tool in self._given if isinstance(tool, HostedTool)]
        if self._choice.mode == "required" and hosted and not self._functions:
            refuse("tool_choice", f"demands the tool {hosted[0]!r}, which this server does not run")
        return tool_use(self._functions, self._choice, parallel)

    @property
    def renamed(self) -> dict[str, ToolName]:
        """The tools that are not plain functions to their client, by the model's names for them."""
        return {called: name for called, name in self._names.items() if name != ToolName(called)}

    def echoed(self) -> Json:
        """Only after `use` has checked the choice."""
        choice = self._choice
        names = [self._names[name] for name in choice.names or ()]
        chosen = [{"type": name.type} | name.fields for name in names]
        allowed = {"type": "allowed_tools", "mode": choice.mode, "tools": chosen}
        return {
            "tools": echoed_tools(self._given),
            "tool_choice": chosen[0] if choice.is_single else allowed if chosen else choice.mode,
        }

    def _resolved(self, choice: Choice) -> Choice:
        if choice.names is None:
            return choice
        members = {
            space.name: [ToolName(tool.name, space.name).for_model for tool in space.tools]
            for space in self._given
            if isinstance(space, Namespace)
        }
        members |= {called: [name.for_model] for called, name in self._names.items()}
        wanted = dict.fromkeys(choice.names)
        names = [name for each in wanted for name in members.get(each) or [each]]
        is_single = choice.is_single and len(names) == 1
        return Choice(mode=choice.mode, names=names, is_single=is_single)


def with_additions(tools: Sequence[AnyTool], additions: Sequence[AnyTool]) -> list[AnyTool]:
    """An addition replaces a tool of its name, or a history could hold two and never be used."""
    added = {tool.name: tool for tool in additions if not isinstance(tool, HostedTool)}
    hosted = [tool for tool in additions if isinstance(tool, HostedTool)]
    kept = [tool for tool in tools if isinstance(tool, HostedTool) or tool.name not in added]
    return [*kept, *added.values(), *hosted]


def echoed_tools(tools: Sequence[AnyTool]) -> list[Json]:
    return [tool.model_dump() for tool in tools if not isinstance(tool, HostedTool)]


def hosted_tools(tools: Sequence[AnyTool], param: str) -> list[str]:
    """As the client is told of them."""
    numbered = enumerate(tools)
    return [f"{param}[{i}].{tool.type}" for i, tool in numbered if isinstance(tool, HostedTool)]


def _flattened(tool: AnyTool) -> Iterator[tuple[ToolName, Tool]]:
    if isinstance(tool, FunctionTool | CustomTool):
        yield ToolName(tool.name, None, tool.type), tool.to_tool()
    elif isinstance(tool, Namespace):
        # The model reads this once, before the namespace's first tool.
        preface = tool.description and f"The {tool.name}__* tools: {tool.description}\n\n"
        for member in tool.tools:
            name, function = ToolName(member.name, tool.name, member.type), member.to_tool()
            description = preface + function.description
            yield name, replace(function, name=name.for_model, description=description)
            preface = ""

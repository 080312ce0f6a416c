"""Tools and the choice among them, as chat and the Responses API spell them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo

from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import Tool, ToolUse

MAX_TOOLS = 128

Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_.-]{1,128}$")]


class Function(RequestModel):
    UNSUPPORTED = {"input_schema": (), "schema": ()}
    SYNONYMS = [["parameters", *UNSUPPORTED]]

    name: Name
    description: str = ""
    parameters: Json = {"type": "object", "properties": {}, "additionalProperties": False}
    strict: bool = False

    def to_tool(self) -> Tool:
        if self.parameters.get("type", "object") != "object":
            refuse("tools", "has `parameters` whose type is not `object`")
        return Tool(self.name, self.description, json_text(self.parameters), self.strict)


class ChatTool(RequestModel):
    UNSUPPORTED = {"parameters": (), "description": ("",), "strict": (False,)}
    SYNONYMS = [["function", *UNSUPPORTED]]

    type: Literal["function"]
    function: Function


class Choice(RequestModel):
    mode: Literal["none", "auto", "required"] = "auto"
    names: Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    is_single: bool = False


class _ChoiceObject(RequestModel):
    """Applies the rule for fields to a choice as it was sent."""

    UNSUPPORTED = {"disable_parallel_tool_use": (False,)}

    type: Any = None
    name: Any = None
    function: Any = None
    allowed_tools: Any = None
    mode: Any = None
    tools: Any = None


def _in_one_form(choice: Any, info: ValidationInfo) -> Any:
    """Both APIs have three forms: a mode, one function, and a mode among some functions."""
    if isinstance(choice, dict):
        _ChoiceObject.model_validate(choice, context=info.context)
    match choice:
        case "any" | {"type": "any"}:  # as Mistral and Anthropic spell it
            return {"mode": "required"}
        case ("none" | "auto" | "required") as mode:
            return {"mode": mode}
        case {"type": "none" | "auto" | "required"}:
            return {"mode": choice["type"]}
        case {"type": "function"}:
            return {"mode": "required", "names": [_name(choice)], "is_single": True}
        case {"type": "allowed_tools"}:
            match choice.get("allowed_tools", choice):
                case {"mode": mode, "tools": list(tools)}:
                    return {"mode": mode, "names": [_name(tool) for tool in tools]}
    raise ValueError("it must be 'none', 'auto', 'required', a function or `allowed_tools`")


def _name(tool: Any) -> Any:
    match tool:
        case {"function": {"name": name}} | {"name": name}:
            return name
    raise ValueError("a function needs a name")


ToolChoice = Annotated[Choice, BeforeValidator(_in_one_form, json_schema_input_type=str | Json)]


def tool_use(functions: Sequence[Tool], choice: Choice | None, parallel: bool) -> ToolUse | None:
    choice, names = choice or Choice(), [function.name for function in functions]
    if len(set(names)) < len(names):
        refuse("tools", "has two functions of one name")
    if unknown := [name for name in choice.names or () if name not in names]:
        refuse("tool_choice", f"names {unknown[0][:128]!r}, which is not in `tools`")
    if choice.mode == "required" and not functions:
        refuse("tool_choice", "requires a call, but there are no `tools`")
    if choice.mode == "none" or not functions:
        return None
    allowed = sorted(set(choice.names or names))
    is_required = choice.mode == "required"
    return ToolUse(list(functions), allowed, is_required, parallel and not choice.is_single)

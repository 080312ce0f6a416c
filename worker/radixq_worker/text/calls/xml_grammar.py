"""The grammar of a tool's `<parameter=...>` blocks."""

import json
from collections.abc import Iterator

from radixq_shared.jobs import Tool
from radixq_worker.text.calls.xml_values import ValueType, parameters_of, types_of
from radixq_worker.text.input_grammars.tool_input import INPUT, ToolInput
from radixq_worker.text.lark_rules import Rules, json_rule, literal
from radixq_worker.text.schemas.preparation import arguments_schema
from radixq_worker.text.schemas.reading import ANNOTATIONS, Schema, subschemas, unenforceable

# Each parameter that has a `$ref` needs a copy of the tool's schema, and this bounds their sum.
MAX_COPIED_CHARACTERS = 4 << 20

_END = literal("\n</parameter>\n")
_HAS_NO_TAG = r"~/(?s:.*)<\/?(parameter|function)[=>](?s:.*)/"  # which would end the value early
# Keywords that relate parameters to each other, which separate blocks cannot enforce.
_RELATIONS = {
    *("$ref", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const"),
    *("minProperties", "maxProperties", "patternProperties", "propertyNames"),
    *("dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"),
}


class ParameterGrammar:
    def __init__(self, rules: Rules, tool: Tool) -> None:
        self._rules = rules
        self._tool = tool
        self._root = arguments_schema(tool)
        self._given = json.loads(tool.parameters)  # by which the parser reads the values
        self._copied = 0

    def blocks(self) -> str:
        """The declared parameters in their order, and then any others that are allowed."""
        if self._tool.grammar:
            return self._input(ToolInput(self._tool, self._tool.grammar))
        schema = parameters_of(self._root)
        if self._tool.strict and (found := sorted(schema.keys() & _RELATIONS)):
            raise unenforceable(
                "tools", f"this model's tool call format does not support `{found[0]}`"
            )
        declared, required = schema.get("properties", {}), schema.get("required", [])
        if not isinstance(declared, dict) or not isinstance(required, list):
            raise unenforceable("tools", "`properties` must be an object, and `required` a list")
        others = schema.get("additionalProperties", True)
        needed = dict.fromkeys(map(str, required), others)
        parameters = declared | {name: others for name in needed if name not in declared}
        blocks = []
        for name, value in parameters.items():
            if value is not False or name in needed:
                block = f"{literal(f'<parameter={name}>')} {self._value(name, value)}"
                blocks.append(block if name in needed else f"({block})?")
        if any(set(name) & set("<>\n") for name in parameters):
            raise unenforceable("tools", "a parameter's name has `<`, `>` or a line break in it")
        if others is not False:
            taken = "".join(f" & ~{literal(f'<parameter={name}>')}" for name in parameters)
            tag = self._rules.lexeme(rf"/<parameter=[^<>\n]+>/{taken}")
            blocks.append(f"({tag} {self._value(None, others)})*")
        return " ".join(blocks)

    def _input(self, tool_input: ToolInput) -> str:
        tag = literal(f"<parameter={INPUT}>")
        if tool_input.needs_quotes:
            return rf'{tag} "\n" {tool_input.json_string(self._rules)} {_END}'
        return f"{tag} {self._plain_value(tool_input.plain_text(self._rules))}"

    def _plain_value(self, texts: str) -> str:
        """One lexeme, because the lexer would not back up from the start of the closing tag."""
        return self._rules.lexeme(rf'"\n" (({texts}) & {_HAS_NO_TAG}) {_END}')

    def _value(self, name: str | None, schema: object) -> str:
        """A value on lines of its own, and the closing tag."""
        kind = ValueType.of_parameter(name, self._given)
        if kind.is_plain_text:
            options = " | ".join(text for each in kind.alternatives for text in _plain_texts(each))
            return self._plain_value(options)
        value = self._rules.add(json_rule(self._standalone(schema), self._tool.strict))
        if isinstance(schema, dict) and schema.keys() - ANNOTATIONS == {"type"}:
            value += ' | "True" | "False"' if schema["type"] == "boolean" else ""
        return rf'"\n" ({value}) {_END}'

    def _standalone(self, schema: object) -> Schema:
        """A parameter's schema that can be compiled apart from the tool's."""
        if not isinstance(schema, dict):
            return {"allOf": [schema]}
        if not any("$ref" in each for each in subschemas(schema)):
            return schema
        self._copied += len(self._tool.parameters)
        if self._copied > MAX_COPIED_CHARACTERS:
            raise unenforceable("tools", "too many parameters use `$ref`")
        root = {keyword: value for keyword, value in self._root.items() if keyword != "$id"}
        copy: Schema = json.loads(json.dumps(schema | {"$defs": {"tool": root}}))
        for each in subschemas(copy):
            if isinstance(reference := each.get("$ref"), str) and reference.startswith("#"):
                each["$ref"] = "#/$defs/tool" + reference.removeprefix("#")
        return copy


def _plain_texts(schema: Schema) -> Iterator[str]:
    types = types_of(schema)
    if "null" in types:
        yield '"null" | "None"'
    if "string" not in types:
        return
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength", "")
    if type(shortest) is not int or (type(longest) is not int and "maxLength" in schema):
        raise unenforceable("tools", "`minLength` and `maxLength` must be integers")
    text = f"/(?s:.{{{shortest},{longest}}})/"
    options = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(options, list):
        listed = " | ".join(literal(option) for option in options if isinstance(option, str))
        text = f"(({listed}) & {text})"
    yield text

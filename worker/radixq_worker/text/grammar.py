"""A job's constraint and tools as one grammar, in llguidance's dialect of Lark."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from llguidance import regex_to_lark

from radixq_shared.errors import RequestError, first_line
from radixq_shared.jobs import Choices, Constraint, JsonSchema, Regex, Tool, ToolUse
from radixq_worker.engine.protocol import Grammar
from radixq_worker.text.reply_format import END_THINK, THINK, CallFormat, ReplyFormat, Thinking

# With no choice of white space, a model cannot lose itself in it, and keys become forced runs.
_JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# llguidance's own limits miss these two: the depth of its recursion, and a state per remainder.
MAX_SCHEMA_OBJECTS = 20_000
MAX_MULTIPLE = 100_000
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_BEYOND_AUTOMATA = re.compile(r"\(\?<?[=!]|\\[bB1-9]")  # look-around, edges and back-references


def grammar_for(
    constraint: Constraint | None,
    tools: ToolUse | None,
    reply: ReplyFormat,
    reserved: Mapping[str, int],
    drops_space: bool = False,
) -> Grammar | None:
    """`None` if the model is free. `reserved` has the tokens that only their ids can name.

    `drops_space` says that a space at the very start is no part of the answer, as in SentencePiece.
    """
    if constraint is None and not (tools and tools.is_enforced):
        return None
    rules = _Rules(reserved)
    calls = []
    if tools and reply.calls:
        calls = list(_with_tools(rules, tools, reply.calls, may_talk=constraint is None))

    def answer(drops_space: bool) -> str:
        if constraint is None or (tools and tools.required):
            return rules.add(" | ".join(calls))
        content = _spaced(rules, constraint) if drops_space else _content(constraint)
        return rules.add(" | ".join([rules.add(content), *calls]))

    if reply.thinking is Thinking.NEVER:
        start = answer(drops_space)
    else:
        start = rf'{rules.through(END_THINK)} "\n\n" {answer(False)}'
        if reply.thinking is Thinking.OPTIONAL:
            start = f"{rules.words([THINK])} {start} | {answer(drops_space)}"
    return Grammar(rules.lark(start), constraint.param if constraint else "tools")


def unenforceable(param: str, reason: str) -> RequestError:
    message = f"`{param}` cannot be enforced: {reason}."
    return RequestError(message, code="invalid_constraint", param=param)


class _Rules:
    def __init__(self, reserved: Mapping[str, int]) -> None:
        self._reserved = reserved
        self._lines: list[str] = []

    def add(self, body: str, options: str = "") -> str:
        name = f"rule_{len(self._lines)}"
        self._lines.append(f"{name}{options}: {body}")
        return name

    def lexeme(self, body: str) -> str:
        name = f"LEXEME_{len(self._lines)}"
        self._lines.append(f"{name}: {body}")
        return name

    def words(self, words: Iterable[str]) -> str:
        """Markers and punctuation, each as its own token if the model has one for it."""
        ids = self._reserved
        return " ".join(f"<[{ids[word]}]>" if word in ids else _literal(word) for word in words)

    def through(self, marker: str) -> str:
        """Any text up to the marker and with it, be it a token or spelled out."""
        spelled = self.add(f"TEXT {_literal(marker)}", "[lazy]")
        if marker not in self._reserved:
            return spelled
        return self.add(f"{spelled} | TEXT? {self.words([marker])}")

    def lark(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines, "TEXT: /(?s:.*)/"])


def _content(constraint: Constraint) -> str:
    match constraint:
        case JsonSchema():
            return _json(_schema(constraint.schema, constraint.param), strict=True)
        case Choices():
            return " | ".join(map(_literal, constraint.options))
        case Regex():
            if re.sub(r"(?s)\\.", "", constraint.pattern).endswith("\\"):
                raise unenforceable(constraint.param, "it ends in a lone backslash")
            pattern = regex_to_lark(constraint.pattern, "d")  # whose digits are only 0 to 9
            return f"/{pattern}/" if pattern else '""'


def _spaced(rules: _Rules, constraint: Constraint) -> str:
    """The content after a space that will be dropped, or without one unless it begins with one.
    Such a model begins nearly every word with a space, so forbidding it would bias the answer."""
    if isinstance(constraint, JsonSchema):
        return f'" "? {rules.add(_content(constraint))}'
    text = rules.lexeme(_content(constraint))
    return rules.lexeme(f'" " {text} | ({text} & ~/ (?s:.*)/)')


def _with_tools(rules: _Rules, tools: ToolUse, layout: CallFormat, may_talk: bool) -> Iterator[str]:
    """The kinds of answer that tools allow."""
    call = rules.add(" | ".join(_call(rules, tool, layout) for tool in tools.callable))
    more = f"({rules.words(layout.between)} {call})*" if tools.parallel else ""
    calls = rules.add(f"{rules.words(layout.start)} {call} {more} {rules.words(layout.end)}")
    after_opener = rules.add(rf"/[ \n]/? {calls}")
    if layout.bare:
        yield calls
    if tools.required or not may_talk:
        yield f"{rules.words([layout.opener])} {after_opener}"
    elif layout.bare:
        yield f"{rules.words([layout.opener])} {after_opener}"
        # Text that the parser cannot take for a call. Python counts more as white space than Rust.
        yield r"/[\s\x1c-\x1f]*([^\s\x1c-\x1f{<](?s:.*))?/"
    else:
        yield f"{rules.through(layout.opener)} {after_opener}"
        yield "TEXT"


def _call(rules: _Rules, tool: Tool, layout: CallFormat) -> str:
    schema = _schema(tool.parameters, "tools", tool.strict) | {"type": "object"}
    if _lists_all_properties(schema):  # a function takes no argument that it did not declare
        schema.setdefault("additionalProperties", False)
    # A tool that is not strict may use keywords that no grammar can hold it to.
    arguments = rules.add(_json(schema, tool.strict))
    # The lexer never backs up, so these must end where the lexemes of a JSON answer would.
    name, key = json.dumps(tool.name), json.dumps(layout.arguments_key)
    head = " ".join(map(_literal, ["{", '"name"', ": ", name, ", ", key, ": "]))
    call_id = r'(", " "\"id\"" ": " /"[a-zA-Z0-9]{9}"/)?' if layout.has_id else ""
    return f'{head} {arguments} {call_id} "}}"'


def _lists_all_properties(schema: dict[str, Any]) -> bool:
    match {"required": []} | schema:
        case {"properties": dict(listed), "required": list(required)}:
            is_composed = schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "minProperties"}
            return not is_composed and all(str(name) in listed for name in required)
    return False


def _schema(text: str, param: str, strict: bool = True) -> dict[str, Any]:
    objects: list[dict[str, Any]] = []

    def note(value: dict[str, Any]) -> dict[str, Any]:
        objects.append(value)
        return value if strict else _without_the_unenforceable(value)

    try:
        schema = json.loads(text, object_hook=note)
    except (ValueError, RecursionError) as error:
        raise unenforceable(param, f"it is not valid JSON ({first_line(error)})") from error
    if not isinstance(schema, dict):
        raise unenforceable(param, "a schema must be a JSON object")
    if len(objects) > MAX_SCHEMA_OBJECTS:
        raise unenforceable(param, f"it is too costly, with over {MAX_SCHEMA_OBJECTS} objects")
    states = 1  # steps can meet in one value, where their cost is their common multiple
    for step in (each.get("multipleOf") for each in objects):
        if (
            type(step) in (int, float)
            and (states := math.lcm(states, _digits(step))) > MAX_MULTIPLE
        ):
            raise unenforceable(param, "its values of `multipleOf` are too costly")
    return schema


def _without_the_unenforceable(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop what llguidance refuses even when it is lenient. A property of such a name stays,
    because its value is a schema, not a string or a number."""
    if _BEYOND_AUTOMATA.search(
        pattern if isinstance(pattern := schema.get("pattern"), str) else ""
    ):
        del schema["pattern"]
    if isinstance(schema.get("patternProperties"), dict) and "type" in schema:
        del schema["patternProperties"]
        schema["additionalProperties"] = True
    for name in ("multipleOf", *_BOUNDS):
        number = schema.get(name)
        if isinstance(number, int | float) and (name == "multipleOf" or abs(number) >= 2**53):
            del schema[name]
    return schema


def _digits(number: object) -> int:
    """A number without its sign or decimal point."""
    return int("".join(map(str, Decimal(str(number)).as_tuple().digits)) or 0) or 1


def _json(schema: dict[str, Any], strict: bool) -> str:
    options = _JSON_LAYOUT | {"lenient": not strict, "coerce_one_of": not strict}
    return "%json " + json.dumps(schema | {"x-guidance": options})


def _literal(text: str) -> str:
    return json.dumps(text)

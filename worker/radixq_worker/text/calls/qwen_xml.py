"""The format of Qwen3-Coder and Qwen3.5:

<tool_call>
<function=name>
<parameter=key>
value
</parameter>
</function>
</tool_call>
"""

import json
from collections.abc import Callable, Container, Mapping
from dataclasses import replace

from radixq_shared.jobs import Tool, ToolUse
from radixq_worker.text.calls.base import CallFormat
from radixq_worker.text.calls.json_objects import Nesting
from radixq_worker.text.calls.xml_grammar import ParameterGrammar
from radixq_worker.text.calls.xml_values import ValueType, parameters_of
from radixq_worker.text.lark_rules import Rules, literal
from radixq_worker.text.reply_reader import ParseStep, ReplyReader
from radixq_worker.text.schemas.reading import map_at

_CALL, _END_CALL = "<tool_call>", "</tool_call>"
_FUNCTION, _END_FUNCTION = "<function=", "</function>"
_PARAMETER, _END_PARAMETER = "<parameter=", "</parameter>"


class QwenXml(CallFormat):
    openers = (_CALL, _FUNCTION)  # these models sometimes leave out the outer tag
    markers = (_CALL, _END_CALL)

    def is_used_by(self, template: str) -> bool:
        return all(tag in template for tag in (_CALL, _FUNCTION, _PARAMETER))

    def read(self, reader: ReplyReader, tools: Mapping[str, Tool]) -> ParseStep[None]:
        start = yield from reader.match(0, _CALL)
        function = yield from _named_tag(reader, start or 0, _FUNCTION)
        if function is None or function[0] not in tools:
            return
        name, end = function
        if not (yield from _continues_call(reader, end)):
            return
        reader.take(end)
        reader.begin_call(name, "{")
        has_whole_values = yield from _read_parameters(reader, tools[name])
        is_last = not (yield from reader.character((yield from reader.skip_space(0))))
        # A call that is cut short is left open, so that no client takes it for complete.
        if (
            (has_whole_values and is_last and reader.is_complete)
            or (yield from reader.match(0, _END_FUNCTION))
            or (yield from reader.match(0, _END_CALL))
        ):
            reader.add_arguments("}")
        yield from reader.take_marker(_END_FUNCTION)
        yield from reader.take_marker(_END_CALL)

    def grammar(self, rules: Rules, tools: ToolUse) -> dict[str, str]:
        functions = (
            rf'{literal(tool.name + ">")} "\n" {ParameterGrammar(rules, tool).blocks()}'
            for tool in tools.callable
        )
        closing = rules.words([_END_FUNCTION, "\n", _END_CALL])
        call = rules.add(f"({' | '.join(functions)}) {closing}")
        opening = rules.words(["\n", _CALL, "\n", _FUNCTION])
        calls = rules.add(f"{call} ({opening} {call})*" if tools.parallel else call)
        return {_CALL: rules.add(rf'"\n" {literal(_FUNCTION)} {calls}'), _FUNCTION: calls}


def _read_parameters(reader: ReplyReader, tool: Tool) -> ParseStep[bool]:
    """Returns whether the last value ended before the reply did."""
    root = json.loads(tool.parameters)
    missing, separator, has_ended = set(map_at(parameters_of(root), "properties")), "", True
    while parameter := (yield from _named_tag(reader, 0, _PARAMETER)):
        name, end = parameter
        reader.take((yield from reader.match_exactly(end, "\n")) or end)
        reader.add_arguments(f"{separator}{json.dumps(name, ensure_ascii=False)}: ")
        missing.discard(name)
        kind = ValueType.of_parameter(name, root)
        if not reader.has_grammar:
            kind = kind.unconstrained()
        elif tool.name in reader.quoted_inputs:
            kind = replace(kind, is_exact=False)
        has_ended = yield from _read_value(reader, kind, missing)
        separator = ", "
    return has_ended


def _read_value(reader: ReplyReader, kind: ValueType, missing: Container[str]) -> ParseStep[bool]:
    """A string is emitted as it comes, since it may be a whole file. Other values must end
    before their type is known."""
    if kind.is_plain_text and "null" not in kind.types:

        def stream(character: str) -> None:
            reader.add_arguments(json.dumps(character, ensure_ascii=False)[1:-1])

        reader.add_arguments('"')
        has_ended = yield from _until_end_of_value(reader, missing, stream, may_be_json=False)
        if has_ended:
            reader.add_arguments('"')
    else:
        value: list[str] = []
        may_be_json = not kind.is_plain_text and (yield from reader.character(0)) in '"[{'
        has_ended = yield from _until_end_of_value(reader, missing, value.append, may_be_json)
        reader.add_arguments(kind.as_json("".join(value)) if has_ended else "".join(value))
    return has_ended


def _until_end_of_value(
    reader: ReplyReader, missing: Container[str], emit: Callable[[str], None], may_be_json: bool
) -> ParseStep[bool]:
    """Emit the value's characters, and return whether it ended before the reply did."""
    nesting = Nesting()
    while character := (yield from reader.character(0)):
        if character == "\n":
            nesting = Nesting()  # no JSON string goes on past a line
        if character in "\n<" and not nesting.in_string:
            end = yield from _end_of_value(reader, int(character == "\n"), missing)
            if end is not None:
                reader.take(end)
                return True
        if may_be_json:
            nesting.feed(character)
        emit(reader.take(1))
    return False


def _end_of_value(reader: ReplyReader, at: int, missing: Container[str]) -> ParseStep[int | None]:
    """A value may hold XML of its own, so a tag ends it only if the call goes on from there."""
    if (yield from reader.character(at)) != "<":
        return None
    if end := (yield from reader.match_exactly(at, _END_PARAMETER)):
        # Inside a line it is more likely part of the value, so `</function>` does not settle it.
        after = (None if at else (yield from reader.match(end, _END_FUNCTION))) or end
        is_last = not (yield from reader.character((yield from reader.skip_space(after))))
        return end if is_last or (yield from _continues_call(reader, after)) else None
    # The model may have forgotten to close the parameter.
    if (yield from reader.match(at, _END_FUNCTION, _END_CALL)):
        return at
    parameter = yield from _named_tag(reader, at, _PARAMETER)
    return at if parameter and parameter[0] in missing else None


def _continues_call(reader: ReplyReader, at: int) -> ParseStep[bool]:
    for tag in (_PARAMETER, _END_FUNCTION, _END_CALL):
        if (yield from reader.match(at, tag)):
            return True
    return False


def _named_tag(reader: ReplyReader, at: int, opening: str) -> ParseStep[tuple[str, int] | None]:
    """The name in a tag such as `<function=name>`, and where the tag ends."""
    if not (start := (yield from reader.match(at, opening))):
        return None
    name, end = yield from reader.word(start, "<>\n")
    return (name, end + 1) if (yield from reader.character(end)) == ">" else None

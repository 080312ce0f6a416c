"""Fitting tools and their turns to what a chat template can show."""

import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from radixq_shared.jobs import ImageRef, Message, Tool, ToolCall
from radixq_worker.text.reply_format import LLAMA3, MISTRAL, CallFormat

_INSTRUCTIONS = """You can call these tools:

<tools>
{tools}
</tools>

To call one, write its name and arguments as JSON, like this:
<tool_call>
{{"name": ..., "arguments": {{...}}}}
</tool_call>

"""


def definition(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": function | {"parameters": json.loads(tool.parameters)}}


def arguments_of(call: ToolCall) -> object:
    """Templates expect an object, but a model may have written anything."""
    try:
        return json.loads(call.arguments)
    except (ValueError, RecursionError):
        return call.arguments


def as_native_turns(messages: list[Message], layout: CallFormat) -> list[Message]:
    """Meet the demands of the templates that have a format of their own."""
    if layout is LLAMA3:
        return [turn for message in messages for turn in _one_call_each(message)]
    if layout is MISTRAL:
        return list(map(_with_short_ids, _keeping_the_system_prompt(messages)))
    return messages


def as_plain_turns(messages: list[Message], tools: list[Tool]) -> list[Message]:
    """Write tools, calls and results into the text, in the Hermes format."""
    turns: list[Message] = []
    for are_results, group in groupby(messages, key=lambda message: message.role == "tool"):
        if are_results:
            parts: list[str | ImageRef] = []
            for result in group:
                parts += _wrapped("<tool_response>\n", result.parts, "\n</tool_response>")
            turns.append(Message("user", parts))
        else:
            turns += map(_with_calls_as_text, group)
    if tools:  # in a turn that is there already, since not every template takes a system turn
        listed = "\n".join(json.dumps(definition(tool), ensure_ascii=False) for tool in tools)
        parts = _wrapped(_INSTRUCTIONS.format(tools=listed), turns[0].parts, "")
        turns[0] = replace(turns[0], parts=parts)
    return turns


def _with_calls_as_text(message: Message) -> Message:
    if not message.tool_calls:
        return message
    calls = ({"name": call.name, "arguments": arguments_of(call)} for call in message.tool_calls)
    texts = (f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>" for call in calls)
    text = "\n".join(texts).encode(errors="replace").decode()  # an escape can be half a pair
    return replace(message, parts=[*filter(None, message.parts), text], tool_calls=[])


def _wrapped(before: str, parts: list[str | ImageRef], after: str) -> list[str | ImageRef]:
    """Texts are joined here, or the template might put something between them."""
    wrapped = [before, *parts]
    if len(wrapped) > 1 and isinstance(wrapped[1], str):
        wrapped[:2] = [before + wrapped[1]]
    last = wrapped.pop()
    return [*wrapped, last + after] if isinstance(last, str) else [*wrapped, last, after]


def _one_call_each(message: Message) -> Iterator[Message]:
    yield replace(message, tool_calls=message.tool_calls[:1])
    for call in message.tool_calls[1:]:
        yield Message("assistant", [], tool_calls=[call])


def _keeping_the_system_prompt(messages: list[Message]) -> list[Message]:
    """The template puts it before the last message, and drops it if that is not a user's."""
    system, *turns = messages
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if system.role != "system" or not asked or turns[-1].role == "user":
        return messages
    text = "\n".join(part for part in system.parts if isinstance(part, str))
    question = turns[asked[-1]]
    turns[asked[-1]] = replace(question, parts=_wrapped(f"{text}\n\n", question.parts, ""))
    return turns


def _with_short_ids(message: Message) -> Message:
    def short(call_id: str) -> str:  # nine letters and digits, or the template refuses it
        return hashlib.sha256(call_id.encode()).hexdigest()[:9]

    calls = [replace(call, id=short(call.id)) for call in message.tool_calls]
    answered = message.tool_call_id and short(message.tool_call_id)
    return replace(message, tool_calls=calls, tool_call_id=answered)

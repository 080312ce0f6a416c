"""From items to the messages that a model reads, and from a job's messages back to items."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from radixq_gateway.dialects.openai.responses.history import count_instructions
from radixq_gateway.dialects.openai.responses.input import Located
from radixq_gateway.dialects.openai.responses.items import ItemStyle, text_part
from radixq_gateway.translation.draft import DraftMessage, Json
from radixq_shared.jobs import ImageRef, JobRequest, Message


def to_messages(items: Iterable[Located]) -> list[DraftMessage]:
    """One turn's thinking, text and calls are separate items here, and one message to a model."""
    turns: list[list[DraftMessage]] = []
    has_text = has_calls = False  # the last turn
    for message in filter(None, (item.to_message(param) for param, item in items)):
        is_reply = turns and turns[-1][0].role == message.role == "assistant"
        # Text after a call stays in the call's turn, or it would part the call from its result.
        if not is_reply or (has_text and message.parts and not has_calls):
            turns.append([])
            has_text = has_calls = False
        turns[-1].append(message)
        has_text |= bool(message.parts)
        has_calls |= bool(message.tool_calls)
    return [_joined(turn) for turn in turns]


def _joined(turn: list[DraftMessage]) -> DraftMessage:
    return replace(
        turn[0],
        parts=[part for message in turn for part in message.parts],
        tool_calls=[call for message in turn for call in message.tool_calls],
        reasoning="".join(message.reasoning for message in turn),
    )


def input_items(request: JobRequest, options: Json) -> list[Json]:
    """A response's whole conversation, without ids. Each `image_url` is the image's SHA-256."""
    style, items = ItemStyle.of(options), []
    call_types: dict[str | None, str] = {}
    for message in request.chat.messages[count_instructions(options) :]:
        for item in _items(message, style, call_types.get(message.tool_call_id, "function_call")):
            if message.role == "assistant" and "call_id" in item:
                call_types[item["call_id"]] = item["type"]
            items.append(item | {"status": "completed"})
    return items


def image_parts(items: Iterable[Json]) -> list[Json]:
    parts = (part for item in items for part in item.get("content") or item.get("output") or ())
    return [part for part in parts if "image_url" in part]


def _items(message: Message, style: ItemStyle, call_type: str) -> Iterator[Json]:
    parts = [
        {"type": "input_image", "image_url": part.sha256, "detail": part.detail}
        if isinstance(part, ImageRef)
        else text_part(part, message.role)
        for part in message.parts
    ]
    if message.reasoning:
        yield style.reasoning(message.reasoning)
    if message.role == "tool":
        yield {"type": f"{call_type}_output", "call_id": message.tool_call_id, "output": parts}
    elif any(message.parts) or not (message.reasoning or message.tool_calls):
        yield {"type": "message", "role": message.role, "content": parts}
    yield from map(style.call, message.tool_calls)

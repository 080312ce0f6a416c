"""A model's reply as the items of a response's `output`."""

from bisect import bisect_left
from collections.abc import Sequence

from radixq_gateway.dialects.openai.responses.items import (
    ID_PREFIXES,
    ItemStyle,
    compaction_item,
    message_item,
)
from radixq_gateway.translation.draft import Json
from radixq_shared.deltas import in_order, placed_calls
from radixq_shared.jobs import Choice, Outcome, TokenLogprobs, ToolCall


def output_items(response_id: str, options: Json, outcome: Outcome) -> list[Json]:
    style = ItemStyle.of(options)
    return [item for choice in outcome.choices for item in _items(response_id, style, choice)]


def _items(response_id: str, style: ItemStyle, choice: Choice) -> list[Json]:
    items = [compaction_item(choice.text)] if style.as_compaction else _reply(style, choice)
    cut_short = None if choice.finish_reason == "stop" else len(items) - 1
    places = Places(response_id)
    return [
        places.place(item, "incomplete" if index == cut_short else "completed")
        for index, item in enumerate(items)
    ]


def _reply(style: ItemStyle, choice: Choice) -> list[Json]:
    items = [style.reasoning(choice.reasoning)] if choice.reasoning else []
    logprobs, end = choice.logprobs or [], 0
    pieces = list(in_order(choice.text, 0, placed_calls(choice)))
    for number, piece in enumerate(pieces, start=1):
        if isinstance(piece, str):
            end += len(piece)
            takes_rest = number == len(pieces) or not choice.call_offsets
            count = len(logprobs) if takes_rest else count_before(logprobs, end)
            items.append(message_item(piece, logprobs[:count]))
            logprobs = logprobs[count:]
        else:
            items.append(style.call(ToolCall(piece.id, piece.name, piece.arguments)))
    if choice.token_ids and not items:
        items.append(message_item("", choice.logprobs))
    return items


def count_before(entries: Sequence[TokenLogprobs], end: int) -> int:
    """A message has the logprobs of all tokens since the one before it, up to its text's `end`."""
    return bisect_left(entries, end, key=lambda entry: entry.text_offset)


class Places:
    """Gives the items of a response their ids, in the order of the output."""

    def __init__(self, response_id: str) -> None:
        self.index = -1  # of the latest item
        self._id = response_id
        self._has_called = False

    def place(self, item: Json, status: str) -> Json:
        self.index += 1
        self._has_called |= "call_id" in item
        prefix = ID_PREFIXES[item["type"]]
        if self._has_called:  # from the first call on, a type can come more than once
            prefix += f"{self.index}_"
        return {"id": self._id.replace("resp_", prefix), **item, "status": status}

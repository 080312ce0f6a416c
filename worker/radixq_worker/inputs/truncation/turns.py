"""Shortens a conversation before it is rendered."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from msgspec.structs import replace

from radixq_shared.jobs import ChatPrompt, ImageRef, Message


def newest_turns(prompt: ChatPrompt, fits: Callable[[ChatPrompt], bool]) -> ChatPrompt:
    """Drop as few of the oldest turns as will do, from a conversation that does not fit.

    If the last turn is too long by itself, its oldest rounds of calls and results go too. The
    system messages, the last user's message and the last round stay, even if they do not fit.
    """
    messages = prompt.messages
    last_user = max((at for at, m in enumerate(messages) if m.role == "user"), default=-1)
    starts = [
        at
        for at in _outside_calls(messages)
        if messages[at].role == "user"
        or (at > last_user + 1 and messages[at].role == "assistant" and _begins_round(messages, at))
    ]

    def starting_at(start: int) -> ChatPrompt:
        kept = [
            message
            for at, message in enumerate(messages)
            if at >= start or at == last_user or message.role == "system"
        ]
        return replace(prompt, messages=kept)

    if not starts:
        return prompt
    found = bisect_left(starts, True, hi=len(starts) - 1, key=lambda at: fits(starting_at(at)))
    return starting_at(starts[found])


def clipped(prompt: ChatPrompt, size: int, keeps_end: bool) -> ChatPrompt:
    """At most `size` characters of text from one end, so that rendering the rest costs nothing."""
    step = -1 if keeps_end else 1
    kept: list[Message] = []
    for message in prompt.messages[::step]:
        parts: list[str | ImageRef] = []
        for part in message.parts[::step]:
            if isinstance(part, str):
                part = part[-size:] if keeps_end else part[:size]
                size -= len(part)
            parts.append(part)
            if not size:
                break
        kept.append(replace(message, parts=parts[::step]))
        if not size:
            ending = prompt.ending if keeps_end else "closed"
            return replace(prompt, messages=kept[::step], ending=ending)
    return prompt


def _outside_calls(messages: list[Message]) -> list[int]:
    """The positions that lie between no call and its result."""
    latest_calls: dict[str | None, int] = {}
    needs = []  # for each message, the position of the call that it answers, or else its own
    for at, message in enumerate(messages):
        needs.append(latest_calls.get(message.tool_call_id, at))
        latest_calls |= {call.id: at for call in message.tool_calls}
    earliest = list(accumulate(reversed(needs), min))[::-1]
    return [at for at, needed in enumerate(earliest) if needed == at]


def _begins_round(messages: list[Message], at: int) -> bool:
    return messages[at - 1].role != "assistant"

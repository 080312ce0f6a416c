"""Shortens a conversation before it is rendered."""

from collections.abc import Callable

from msgspec.structs import replace

from radixq_shared.jobs import ChatPrompt, ImageRef, Message
from radixq_shared.truncation import newest_positions


def newest_turns(prompt: ChatPrompt, fits: Callable[[ChatPrompt], bool]) -> ChatPrompt:
    def only(positions: list[int]) -> ChatPrompt:
        return replace(prompt, messages=[prompt.messages[at] for at in positions])

    return only(newest_positions(prompt.messages, lambda positions: fits(only(positions))))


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

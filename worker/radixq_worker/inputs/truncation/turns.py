"""Shortens a conversation before it is rendered."""

from bisect import bisect_right
from collections.abc import Callable

from msgspec.structs import replace

from radixq_shared.jobs import ChatPrompt, ImageRef, Message
from radixq_shared.truncation import newest_positions
from radixq_worker.inputs.sizes import message_size, settings_size, text_size


def newest_turns(prompt: ChatPrompt, fits: Callable[[ChatPrompt], bool]) -> ChatPrompt:
    def only(positions: list[int]) -> ChatPrompt:
        return replace(prompt, messages=[prompt.messages[at] for at in positions])

    return only(newest_positions(prompt.messages, lambda positions: fits(only(positions))))


def clipped(prompt: ChatPrompt, size: int, keeps_end: bool) -> ChatPrompt:
    """One end of a conversation, within `size`, so that rendering the rest costs nothing.

    Tool calls cannot be cut. If dropping them would lose over half of the size, they stay.
    """
    step = -1 if keeps_end else 1
    room = size - settings_size(prompt)
    kept: list[Message] = []
    for message in prompt.messages[::step]:
        if (needed := message_size(message)) <= room:
            kept.append(message)
            room -= needed
            continue
        if (room_for_text := room - message_size(replace(message, parts=[]))) > 0:
            kept.append(replace(message, parts=_one_end(message.parts, room_for_text, step)))
        elif room > size // 2 or not kept:
            kept.append(message)
        ending = prompt.ending if keeps_end else "closed"
        return replace(prompt, messages=kept[::step], ending=ending)
    return prompt


def _one_end(parts: list[str | ImageRef], room: int, step: int) -> list[str | ImageRef]:
    kept: list[str | ImageRef] = []
    for part in parts[::step]:
        if isinstance(part, str):
            if (needed := text_size(part)) > room:
                kept.append(_cut(part, room, keeps_end=step < 0))
                break
            room -= needed
        kept.append(part)
    return kept[::step]


def _cut(text: str, room: int, keeps_end: bool) -> str:
    def end(length: int) -> str:
        return text[len(text) - length :] if keeps_end else text[:length]

    lengths = range(min(len(text), room) + 1)
    return end(bisect_right(lengths, room, key=lambda length: text_size(end(length))) - 1)

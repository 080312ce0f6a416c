"""Which messages stay when a conversation is too long."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Protocol

from radixq_shared.jobs import ToolCall, Truncation


class AnyMessage(Protocol):
    """A `Message`, or the gateway's draft of one."""

    @property
    def role(self) -> str: ...

    @property
    def parts(self) -> Sequence[object]: ...

    @property
    def tool_calls(self) -> Sequence[ToolCall]: ...

    @property
    def tool_call_id(self) -> str | None: ...


def drops_turns(truncation: Truncation | None) -> bool:
    return truncation is not None and truncation.drop == "messages"


def newest_positions(
    messages: Sequence[AnyMessage], fits: Callable[[list[int]], bool]
) -> list[int]:
    """Drop as few of the oldest turns as will do, from a conversation that does not fit.

    If the last turn is too long by itself, its oldest rounds of calls and results go too. The
    system messages, the last user's message and the last round stay, even if they do not fit.
    """
    last_user = max((at for at, m in enumerate(messages) if m.role == "user"), default=-1)
    starts = [
        at
        for at in _outside_calls(messages)
        if messages[at].role == "user"
        or (at > last_user + 1 and messages[at].role == "assistant" and _begins_round(messages, at))
    ] or [0]

    def starting_at(start: int) -> list[int]:
        return [
            at
            for at, message in enumerate(messages)
            if at >= start or at == last_user or message.role == "system"
        ]

    found = bisect_left(starts, True, hi=len(starts) - 1, key=lambda at: fits(starting_at(at)))
    return starting_at(starts[found])


def _outside_calls(messages: Sequence[AnyMessage]) -> list[int]:
    """The positions that lie between no call and its result."""
    latest_calls: dict[str | None, int] = {}
    needs = []  # for each message, the position of the call that it answers, or else its own
    for at, message in enumerate(messages):
        needs.append(latest_calls.get(message.tool_call_id, at))
        latest_calls |= {call.id: at for call in message.tool_calls}
    earliest = list(accumulate(reversed(needs), min))[::-1]
    return [at for at, needed in enumerate(earliest) if needed == at]


def _begins_round(messages: Sequence[AnyMessage], at: int) -> bool:
    return messages[at - 1].role != "assistant"

"""How models mark their thinking and their tool calls. Grammars and the parser both read this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from radixq_shared.jobs import Tool
from radixq_worker.text.calls.base import CallFormat

THINK, END_THINK = "<think>", "</think>"


class Thinking(Enum):
    NEVER = auto()
    OPTIONAL = auto()
    BEGUN = auto()  # the prompt ends inside the thought


@dataclass(frozen=True)
class ReplyFormat:
    """What one reply may hold besides text."""

    thinking: Thinking = Thinking.NEVER
    calls: CallFormat | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)  # those that may be called, by name
    calls_after_text: bool = False
    has_grammar: bool = False  # which the calls are held to

    @property
    def markers(self) -> set[str]:
        """What the parser must be shown, even where it is a control token."""
        markers = set() if self.thinking is Thinking.NEVER else {THINK, END_THINK}
        if self.calls:
            markers |= {*self.calls.markers}
        return markers


def thinking_after(prompt: str, template: str) -> Thinking:
    """Templates leave the thought to the model, or open it, or close it to switch it off."""
    stripped = prompt.rstrip()
    if stripped.endswith(END_THINK) or not (THINK in template or END_THINK in template):
        return Thinking.NEVER
    return Thinking.BEGUN if stripped.endswith(THINK) else Thinking.OPTIONAL

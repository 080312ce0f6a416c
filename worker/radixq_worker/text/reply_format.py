"""How models mark their reasoning and their tool calls. Grammars and the parser both read this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from radixq_shared.jobs import Tool
from radixq_worker.text.calls.base import CallFormat
from radixq_worker.text.input_grammars.tool_input import ToolInput

THINK, END_THINK = "<think>", "</think>"


class Thinking(Enum):
    NEVER = auto()
    OPTIONAL = auto()
    BEGUN = auto()  # the prompt ends with the thought's opening tag
    CONTINUED = auto()  # the prompt ends inside the thought's text


@dataclass(frozen=True)
class ReplyFormat:
    """What one reply may contain besides text."""

    thinking: Thinking = Thinking.NEVER
    calls: CallFormat | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)  # those that may be called, by name
    calls_after_text: bool = False
    has_grammar: bool = False  # whether a grammar enforces the calls

    @property
    def markers(self) -> set[str]:
        """The strings that the parser must see, even if they are control tokens."""
        markers = set() if self.thinking is Thinking.NEVER else {THINK, END_THINK}
        if self.calls:
            markers |= {*self.calls.markers}
        return markers

    @cached_property
    def quoted_inputs(self) -> frozenset[str]:
        """The tools whose input is written as JSON even in a format that quotes no strings."""
        return frozenset(
            name
            for name, tool in self.tools.items()
            if tool.grammar and ToolInput(tool, tool.grammar).needs_quotes
        )


def has_thoughts(template: str) -> bool:
    return THINK in template or END_THINK in template


def thinking_after(prompt: str, template: str) -> Thinking:
    """A template lets the model open a thought, opens one itself, or closes one to disable it."""
    stripped = prompt.rstrip()
    if stripped.endswith(END_THINK) or not has_thoughts(template):
        return Thinking.NEVER
    return Thinking.BEGUN if stripped.endswith(THINK) else Thinking.OPTIONAL

"""How models mark their thinking and their tool calls. Grammars and the parser both read this."""

from dataclasses import dataclass
from enum import Enum, auto

THINK, END_THINK = "<think>", "</think>"


@dataclass(frozen=True)
class CallFormat:
    """Calls are JSON objects, laid out as `opener start CALL (between CALL)* end`."""

    opener: str
    start: tuple[str, ...]
    between: tuple[str, ...]
    end: tuple[str, ...]
    arguments_key: str = "arguments"
    has_id: bool = False  # the model may write an id of its own, which is not used
    bare: bool = False  # the opener may be left out, so calls can only begin a reply


HERMES = CallFormat(
    opener="<tool_call>",
    start=(),
    between=("\n", "</tool_call>", "\n", "<tool_call>", "\n"),
    end=("\n", "</tool_call>"),
)
LLAMA3 = CallFormat(
    opener="<|python_tag|>",
    start=(),
    between=("; ",),
    end=(),
    arguments_key="parameters",
    bare=True,
)
MISTRAL = CallFormat(opener="[TOOL_CALLS]", start=("[",), between=(", ",), end=("]",), has_id=True)


class Thinking(Enum):
    NEVER = auto()
    OPTIONAL = auto()
    BEGUN = auto()  # the prompt ends inside the thought


@dataclass(frozen=True)
class ReplyFormat:
    """What one reply may hold besides text."""

    thinking: Thinking = Thinking.NEVER
    calls: CallFormat | None = None
    tool_names: frozenset[str] = frozenset()
    calls_after_text: bool = False

    @property
    def markers(self) -> set[str]:
        """What the parser must be shown, even where it is a control token."""
        markers = set() if self.thinking is Thinking.NEVER else {THINK, END_THINK}
        if self.calls:
            markers |= {self.calls.opener, *self.calls.between, *self.calls.end}
        return markers


def call_format_of(template: str) -> CallFormat | None:
    """The format that a chat template teaches, if it is one of ours."""
    if MISTRAL.opener in template:
        return None if "[ARGS]" in template else MISTRAL
    if HERMES.opener in template:
        return None if "<function=" in template or "<arg_key>" in template else HERMES
    return LLAMA3 if LLAMA3.opener in template or "ipython" in template else None


def thinking_after(prompt: str, template: str) -> Thinking:
    """Templates leave the thought to the model, or open it, or close it to switch it off."""
    ending = prompt.rstrip()
    if ending.endswith(END_THINK) or not (THINK in template or END_THINK in template):
        return Thinking.NEVER
    return Thinking.BEGUN if ending.endswith(THINK) else Thinking.OPTIONAL

"""How a chat prompt ends: where a reply begins, after a closed turn, or inside a prefill."""

import dataclasses
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from radixq_shared.errors import RequestError
from radixq_shared.jobs import ChatEnding, Message
from radixq_worker.inputs.chat.conversation import Conversation, Part, concatenated, split_thought
from radixq_worker.inputs.chat.tracing import LostPart
from radixq_worker.text.reply_format import END_THINK, THINK, Thinking, has_thoughts, thinking_after

_NO_THOUGHT = f"{THINK}\n\n{END_THINK}\n\n"
_EMPTY_THOUGHT = re.compile(rf"\s*(?:{END_THINK}\s*)?")  # what follows its opening tag


class Ending(Protocol):
    @property
    def adds_generation_prompt(self) -> bool: ...

    @property
    def continues_text(self) -> bool:
        """Whether the model goes on with a message's text, as opposed to its reasoning."""

    def marked(self, conversation: Conversation) -> Conversation:
        """The conversation to render."""

    def finished(self, rendered: str) -> str:
        """The prompt, from the rendering of a marked conversation."""

    def thinking(self, prompt: str) -> Thinking: ...


def ending_of(
    kind: ChatEnding,
    messages: list[Message],
    source: str,
    quote: Callable[[str], str],
    forbids_thought: bool,
) -> tuple[Ending, list[Message]]:
    """An ending for the template with this `source`, and the messages that go with it."""
    forbids_thought &= has_thoughts(source)
    if kind != "continue":
        return _WholeTurns(source, kind == "reply", forbids_thought and kind == "reply"), messages
    *earlier, last = messages
    if last.tool_calls:
        message = "The final message cannot be continued, because it has tool calls."
        raise RequestError(message, code="invalid_value", param="prompts")
    if last.role != "assistant":
        return _Prefill("", Thinking.NEVER, continues_text=True), messages
    if earlier and not (any(last.parts) or (last.reasoning and has_thoughts(source))):
        return _WholeTurns(source, True, forbids_thought), earlier
    reasoning, parts, is_open = _split(last) if has_thoughts(source) else (None, last.parts, False)
    if reasoning is None:
        thought = _NO_THOUGHT if forbids_thought else ""
        return _Prefill(thought, Thinking.NEVER, continues_text=True), messages
    thought = THINK + quote(reasoning)
    if not is_open:
        has_text = any(str(part).strip() for part in parts)
        ending = _Prefill(thought + END_THINK, Thinking.NEVER, has_text)
    elif forbids_thought:
        ending = _Prefill(f"{thought}\n{END_THINK}\n\n", Thinking.NEVER, continues_text=False)
    else:
        thinking = Thinking.CONTINUED if reasoning.strip() else Thinking.BEGUN
        ending = _Prefill(thought, thinking, continues_text=False)
    return ending, [*earlier, replace(last, parts=parts, reasoning="")]


@dataclass(frozen=True)
class _WholeTurns:
    source: str
    adds_generation_prompt: bool
    closes_thought: bool
    continues_text = False

    def marked(self, conversation: Conversation) -> Conversation:
        return conversation

    def finished(self, rendered: str) -> str:
        if self.closes_thought and self.thinking(rendered) is not Thinking.NEVER:
            return _without_empty_thought(rendered) + _NO_THOUGHT
        return rendered

    def thinking(self, prompt: str) -> Thinking:
        return thinking_after(prompt, self.source)


class _Prefill:
    """The prompt ends at a mark after the last message's text, which also protects the white space
    there. Templates strip or close reasoning, so any `thought` goes in later, at a second mark."""

    adds_generation_prompt = False

    def __init__(self, thought: str, thinking: Thinking, continues_text: bool) -> None:
        self.continues_text = continues_text
        self._thought = thought
        self._thinking = thinking
        secret = secrets.randbits(64)
        self._start, self._end = f"[{secret}:start]" if thought else "", f"[{secret}:end]"

    def marked(self, conversation: Conversation) -> Conversation:
        *earlier, last = conversation.messages
        parts = concatenated([self._start], last.parts, [self._end])
        return dataclasses.replace(conversation, messages=[*earlier, replace(last, parts=parts)])

    def finished(self, rendered: str) -> str:
        text, found, _ = rendered.rpartition(self._end)
        if not found or self._end in text or self._start not in text:
            raise LostPart("the end of the final message")
        if not self._thought:
            return text
        before, _, after = text.partition(self._start)
        return _without_empty_thought(before) + self._thought + after

    def thinking(self, prompt: str) -> Thinking:
        return self._thinking


def _split(message: Message) -> tuple[str | None, list[Part], bool]:
    """What follows a thought's opening tag, what follows its closing tag, and if it is open."""
    if message.reasoning:
        if any(message.parts):
            reasoning = message.reasoning.strip("\n")
            return f"\n{reasoning}\n", concatenated(["\n\n"], message.parts), False
        return "\n" + message.reasoning.lstrip("\n"), [], True
    thought, parts = split_thought(message)
    if thought:
        reasoning, _, gap = thought.rpartition(END_THINK)
        _, opened, inside = reasoning.partition(THINK)
        return inside if opened else f"\n{reasoning}", concatenated([gap], parts), False
    match parts:
        case [str(first), *others] if first.lstrip().startswith(THINK):
            # The parts are quoted apart, so side by side they could spell a control token.
            return first.partition(THINK)[2] + "\n" * any(others), others, True
    return None, parts, False


def _without_empty_thought(text: str) -> str:
    before, found, after = text.rpartition(THINK)
    return before if found and _EMPTY_THOUGHT.fullmatch(after) else text

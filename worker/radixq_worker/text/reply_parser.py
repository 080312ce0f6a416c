"""Splits a reply into thinking, text and tool calls, as it arrives."""

import hashlib
import json
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TypeVar

from radixq_shared.deltas import CallDelta
from radixq_worker.text.reply_format import END_THINK, THINK, CallFormat, ReplyFormat, Thinking

T = TypeVar("T")
# A step of the parser, which pauses whenever it needs a character that has not come yet.
Reading = Generator[None, None, T]

_HEAD = re.compile(
    r'\{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*"([^"\\]+)"\s*,'
    r'\s*"(?:arguments|parameters)"\s*:\s*\{'
)
_FIRST_KEYS = ('"name"', '"type"', '"id"', '"arguments"', '"parameters"')


@dataclass
class Parts:
    reasoning: str = ""
    text: str = ""
    calls: list[CallDelta] = field(default_factory=list)


class ReplyParser:
    """A recursive-descent parser that reads one character at a time, so the result cannot depend
    on where the pieces end. What only looks like a call stays text. Text after a call is dropped.

    Positions count from the start of `_held`, which is what has come and is not yet given out.
    """

    def __init__(self, reply: ReplyFormat, seed: str) -> None:
        """The calls' ids follow from `seed`, so another attempt gives them the same ones."""
        self._reply = reply
        self._seed = seed
        self._held = ""
        self._is_final = False
        self._num_calls = 0
        self._parts = Parts()
        self._reader = self._read()

    def feed(self, text: str, is_final: bool) -> Parts:
        self._held += text
        self._is_final, self._parts = is_final, Parts()
        next(self._reader, None)
        return self._parts

    def _read(self) -> Reading[None]:
        if self._reply.thinking is not Thinking.NEVER:
            yield from self._thought()
        if calls := self._reply.calls:
            at = yield from self._match(0, calls.opener)
            is_call = (at or calls.bare) and (yield from self._calls(at or 0, calls))
            if at and calls.bare and not is_call:
                self._take(at)  # Llama also puts it before code, and it is no text
            while self._reply.calls_after_text and (
                at := (yield from self._until(calls.opener, self._say))
            ):
                if not (yield from self._calls(at, calls)):
                    self._say(self._take(at))
        while (yield from self._character(0)):
            self._say(self._take(len(self._held)))

    def _thought(self) -> Reading[None]:
        at = yield from self._match(0, THINK)
        if not at and self._reply.thinking is Thinking.OPTIONAL:
            return
        self._take((yield from self._skip_space(at or 0)))
        if at := (yield from self._until(END_THINK, self._think)):
            self._take(at)
            for _ in range(2):  # any further white space may be what a constraint asked for
                if (yield from self._character(0)) == "\n":
                    self._take(1)

    def _calls(self, at: int, calls: CallFormat) -> Reading[bool]:
        """Read the calls that follow an opener, and say whether there were any."""
        before = self._num_calls
        start = yield from self._match(at, *calls.start)
        while start is not None and (yield from self._call(start)):
            start = yield from self._match(0, *calls.between)
            if start is None and calls.bare:
                start = 0  # a new line will do
        return self._num_calls > before

    def _call(self, at: int) -> Reading[bool]:
        """Take everything up to the end of the call at `at`, or nothing if there is none."""
        start = end = yield from self._skip_space(at)
        for key in _FIRST_KEYS:  # other JSON should not have to wait for its end
            if (yield from self._match(start, "{", key)):
                break
        else:
            return False
        nesting = _Nesting()
        while character := (yield from self._character(end)):
            end += 1
            depth = nesting.feed(character)
            if not depth:
                return self._whole_call(start, end)
            head = character == "{" and depth == 2 and _HEAD.fullmatch(self._held, start, end)
            if head and head[1] in self._reply.tool_names:
                self._take(end)
                self._begin_call(head[1], "{")
                yield from self._rest_of_call(nesting)
                return True
        return False

    def _rest_of_call(self, nesting: "_Nesting") -> Reading[None]:
        while nesting.depth > 1 and (character := (yield from self._character(0))):
            nesting.feed(self._take(1))
            self._add_arguments(character)
        while nesting.depth and (yield from self._character(0)):
            nesting.feed(self._take(1))

    def _whole_call(self, start: int, end: int) -> bool:
        """A call that cannot be streamed, as when its name comes last."""
        try:
            call = json.loads(self._held[start:end])
            name, given = call["name"], call["arguments" if "arguments" in call else "parameters"]
            arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
        except (ValueError, KeyError, RecursionError):
            return False
        if not isinstance(name, str) or name not in self._reply.tool_names:
            return False
        self._take(end)
        self._begin_call(name, arguments.encode(errors="replace").decode())
        return True

    def _until(self, marker: str, emit: Callable[[str], None]) -> Reading[int | None]:
        """Give out all before the marker and the space that leads it, and return where it ends."""
        while (yield from self._character(0)):
            if end := (yield from self._match(0, marker)):
                return end
            emit(self._take((yield from self._skip_space(0)) or 1))
        return None

    def _match(self, at: int, *words: str) -> Reading[int | None]:
        """Where the words end, if they come next. White space before each does not count."""
        for word in filter(None, map(str.strip, words)):
            at = yield from self._skip_space(at)
            for expected in word:
                if (yield from self._character(at)) != expected:
                    return None
                at += 1
        return at

    def _skip_space(self, at: int) -> Reading[int]:
        while (yield from self._character(at)).isspace():
            at += 1
        return at

    def _character(self, at: int) -> Reading[str]:
        """Empty past the end of the reply."""
        while at >= len(self._held) and not self._is_final:
            yield
        return self._held[at : at + 1]

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _think(self, text: str) -> None:
        self._parts.reasoning += text

    def _say(self, text: str) -> None:
        if not self._num_calls:
            self._parts.text += text

    def _begin_call(self, name: str, arguments: str) -> None:
        digest = hashlib.blake2b(f"{self._seed}/{self._num_calls}".encode(), digest_size=12)
        call_id = f"call_{digest.hexdigest()}"
        self._parts.calls.append(CallDelta(self._num_calls, arguments, call_id, name))
        self._num_calls += 1

    def _add_arguments(self, text: str) -> None:
        calls = self._parts.calls
        last = calls.pop() if calls else CallDelta(self._num_calls - 1, "")
        calls.append(CallDelta(last.index, last.arguments + text, last.id, last.name))


class _Nesting:
    """How deep in braces some JSON is, which is all that it takes to find its end."""

    def __init__(self) -> None:
        self.depth = 0
        self._in_string = self._escaped = False

    def feed(self, character: str) -> int:
        if self._escaped:
            self._escaped = False
        elif character == '"':
            self._in_string = not self._in_string
        elif self._in_string:
            self._escaped = character == "\\"
        else:
            self.depth += (character == "{") - (character == "}")
        return self.depth

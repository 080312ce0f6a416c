"""The events that build up a message."""

from collections.abc import Iterator
from typing import Any, Literal

from radixq_gateway.dialects.anthropic import output
from radixq_gateway.dialects.anthropic.errors import error_body
from radixq_gateway.dialects.anthropic.signatures import signature
from radixq_gateway.translation.constraints import json_text
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import JobInfo
from radixq_gateway.translation.sse import named_event
from radixq_shared.deltas import CallDelta, Delta, in_order
from radixq_shared.jobs import Failure, Outcome


class MessageStream:
    """Blocks come in the order of `output.message`, and each stops when the next starts."""

    def __init__(self, job: JobInfo) -> None:
        self._job = job
        self._options = output.options_of(job)
        self._has_started = False
        self._index = -1  # of the open block
        self._open: Literal["thinking", "text", "tool_use"] | None = None
        self._holds_back = False  # the open block's content is sent only when it stops
        self._held: list[str] = []
        self._text_length = 0

    def start(self) -> Iterator[bytes]:
        """`message_start` has the prompt's usage, so it waits for the first delta."""
        return iter(())

    def advance(self, delta: Delta) -> Iterator[bytes]:
        if not self._has_started:
            assert delta.usage
            self._has_started = True
            yield _event("message_start", message=output.empty_message(self._job, delta.usage))
        if delta.reasoning:
            yield from self._think(delta.reasoning)
        for piece in in_order(delta.text, self._text_length, delta.calls):
            yield from self._write(piece) if isinstance(piece, str) else self._call(piece)

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        if outcome.error:
            yield self.interrupt(outcome.error)
            return
        [choice] = outcome.choices
        if choice.token_ids and not self._open:
            yield from self._start_block(output.text_block(""))
        yield from self._stop_block(output.is_cut_short(choice))
        stop, usage = output.stop(self._job, choice), output.final_usage(outcome)
        yield _event("message_delta", delta=stop, usage=usage)
        yield _event("message_stop")

    def interrupt(self, failure: Failure) -> bytes:
        return named_event("error", error_body(failure))

    def _think(self, thinking: str) -> Iterator[bytes]:
        if self._open != "thinking":
            block = {"type": "thinking", "thinking": "", "signature": ""}
            yield from self._start_block(block, holds_back=self._options["omits_thinking"])
        if self._holds_back:
            self._held.append(thinking)
        else:
            yield self._delta("thinking_delta", thinking=thinking)

    def _write(self, text: str) -> Iterator[bytes]:
        if self._open != "text":
            yield from self._start_block(output.text_block(""))
        self._text_length += len(text)
        yield self._delta("text_delta", text=text)

    def _call(self, call: CallDelta) -> Iterator[bytes]:
        """The SDKs raise on input that is not JSON, so it is held back until it can be checked."""
        if call.id:
            is_eager = call.name in self._options["eager_tools"]
            yield from self._start_block(output.tool_use_block(call, {}), holds_back=not is_eager)
        if self._holds_back:
            self._held.append(call.arguments)
        elif call.arguments:
            yield self._delta("input_json_delta", partial_json=call.arguments)

    def _start_block(self, block: Json, holds_back: bool = False) -> Iterator[bytes]:
        yield from self._stop_block(is_cut_short=False)
        self._index += 1
        self._open, self._holds_back, self._held = block["type"], holds_back, []
        yield _event("content_block_start", index=self._index, content_block=block)

    def _stop_block(self, is_cut_short: bool) -> Iterator[bytes]:
        held = "".join(self._held)
        if self._open == "thinking":
            yield self._delta("signature_delta", signature=signature(held))
        elif self._holds_back:
            whole = json_text(output.tool_input(held, is_cut_short))
            yield self._delta("input_json_delta", partial_json=whole)
        if self._open:
            yield _event("content_block_stop", index=self._index)

    def _delta(self, kind: str, **fields: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": kind, **fields})


def _event(kind: str, **fields: Any) -> bytes:
    return named_event(kind, {"type": kind, **fields})

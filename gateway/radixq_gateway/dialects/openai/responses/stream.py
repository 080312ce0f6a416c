"""The events that build up a response."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from radixq_gateway.dialects.openai.errors import error_body
from radixq_gateway.dialects.openai.output import token_logprobs
from radixq_gateway.dialects.openai.responses.custom_input import InputReader
from radixq_gateway.dialects.openai.responses.items import ItemStyle, compaction_item, message_item
from radixq_gateway.dialects.openai.responses.output import pending_response, response
from radixq_gateway.dialects.openai.responses.output_items import Places, count_before
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import JobInfo
from radixq_gateway.translation.sse import data_event, named_event
from radixq_shared.deltas import CallDelta, Delta, in_order
from radixq_shared.jobs import Failure, Outcome, Status, TokenLogprobs, ToolCall


class ResponseStream:
    """Items come in the order of `output_items`, and each is done when the next begins."""

    def __init__(self, job: JobInfo) -> None:
        self._job = job
        self._style = ItemStyle.of(job.options)
        self._numbers = count()
        self._places = Places(job.id)
        self._unsent_logprobs: deque[TokenLogprobs] = deque()
        self._text_length = 0
        # The open item as it began, what the model has written of it, and how that becomes an item.
        self._item: Json = {}
        self._written: list[str] = []
        self._make: Callable[[str], Json] = self._message
        self._logprobs: list[TokenLogprobs] = []
        self._input = InputReader()

    def start(self) -> Iterator[bytes]:
        first = Status.QUEUED if self._job.options["background"] else Status.RUNNING
        yield self._event("response.created", response=pending_response(self._job, first))
        running = pending_response(self._job, Status.RUNNING)
        yield self._event("response.in_progress", response=running)

    def advance(self, delta: Delta) -> Iterator[bytes]:
        if self._style.as_compaction:  # which has no deltas
            return
        self._unsent_logprobs.extend(delta.logprobs or ())
        if delta.reasoning:
            yield from self._reasoning(delta.reasoning)
        for piece in in_order(delta.text, self._text_length, delta.calls):
            yield from self._text(piece) if isinstance(piece, str) else self._call(piece)

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        whole = response(self._job, outcome)
        if outcome.error:
            if outcome.status != Status.CANCELLED:
                yield self._event("response.failed", response=whole)
            # The SDK raises only for an event that has a top-level `error`.
            body = error_body(outcome.error)
            yield self._event("error", **body["error"] | {"type": "error"}, **body)
            return
        if not self._item:
            yield from self._open(compaction_item if self._style.as_compaction else self._message)
        yield from self._close(whole["output"][-1])
        yield self._event(f"response.{whole['status']}", response=whole)

    def interrupt(self, failure: Failure) -> bytes:
        return data_event(error_body(failure))

    def _reasoning(self, text: str) -> Iterator[bytes]:
        if not self._item:
            yield from self._open(self._style.reasoning)
        self._written.append(text)
        if self._style.as_summary:
            yield self._summary_event("response.reasoning_summary_text.delta", delta=text)
        else:
            yield self._part_event("response.reasoning_text.delta", delta=text)

    def _text(self, text: str) -> Iterator[bytes]:
        if self._item.get("type") != "message":
            yield from self._open(self._message)
        self._text_length += len(text)
        unsent = self._unsent_logprobs
        entries = [unsent.popleft() for _ in range(count_before(unsent, self._text_length))]
        self._written.append(text)
        self._logprobs += entries
        logprobs = token_logprobs(entries)
        yield self._part_event("response.output_text.delta", delta=text, logprobs=logprobs)

    def _message(self, text: str) -> Json:
        return message_item(text, self._logprobs)

    def _call(self, call: CallDelta) -> Iterator[bytes]:
        if call.id:
            yield from self._open(lambda text: self._style.call(ToolCall(call.id, call.name, text)))
        self._written.append(call.arguments)
        if self._item["type"] == "function_call":
            yield self._item_event("response.function_call_arguments.delta", delta=call.arguments)
        elif text := self._input.read(call.arguments):
            yield self._item_event("response.custom_tool_call_input.delta", delta=text)

    def _open(self, make: Callable[[str], Json]) -> Iterator[bytes]:
        if self._item:
            written = self._make("".join(self._written))
            yield from self._close(self._item | written | {"status": "completed"})
        self._make, self._written, self._logprobs, self._input = make, [], [], InputReader()
        item = self._item = self._places.place(make(""), "in_progress")
        added: Json = item | {name: [] for name in ("summary", "content") if name in item}
        yield self._event("response.output_item.added", output_index=self._places.index, item=added)
        for part in item.get("summary", ()):
            yield self._summary_event("response.reasoning_summary_part.added", part=part)
        for part in item.get("content", ()):
            yield self._part_event("response.content_part.added", part=part)

    def _close(self, item: Json) -> Iterator[bytes]:
        if item["type"] == "function_call":
            call = {"name": item["name"], "arguments": item["arguments"]}
            yield self._item_event("response.function_call_arguments.done", **call)
        elif item["type"] == "custom_tool_call":
            yield self._item_event("response.custom_tool_call_input.done", input=item["input"])
        for part in item.get("summary", ()):
            yield self._summary_event("response.reasoning_summary_text.done", text=part["text"])
            yield self._summary_event("response.reasoning_summary_part.done", part=part)
        for part in item.get("content", ()):
            text = {name: part[name] for name in ("text", "logprobs") if name in part}
            yield self._part_event(f"response.{part['type']}.done", **text)
            yield self._part_event("response.content_part.done", part=part)
        yield self._event("response.output_item.done", output_index=self._places.index, item=item)

    def _summary_event(self, kind: str, **fields: Any) -> bytes:
        return self._item_event(kind, summary_index=0, **fields)

    def _part_event(self, kind: str, **fields: Any) -> bytes:
        return self._item_event(kind, content_index=0, **fields)

    def _item_event(self, kind: str, **fields: Any) -> bytes:
        return self._event(
            kind, item_id=self._item["id"], output_index=self._places.index, **fields
        )

    def _event(self, kind: str, **fields: Any) -> bytes:
        return named_event(kind, {"type": kind, "sequence_number": next(self._numbers), **fields})

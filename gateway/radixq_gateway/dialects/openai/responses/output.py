"""A response object, and the events that build one up."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from radixq_gateway.dialects.openai.errors import error_body
from radixq_gateway.dialects.openai.output import token_logprobs
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import JobInfo
from radixq_gateway.translation.sse import data_event, named_event
from radixq_shared.deltas import CallDelta, Delta, placed_calls
from radixq_shared.jobs import (
    Choice,
    Failure,
    Outcome,
    Status,
    TokenLogprobs,
    ToolCall,
    Usage,
)


def pending_response(job: JobInfo, status: Status) -> Json:
    """A response whose job has not ended."""
    return {
        "id": job.id,
        "object": "response",
        "created_at": job.created,
        "model": job.model,
        "status": "queued" if status == Status.QUEUED else "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
        "metadata": job.metadata,
        "text": {"format": {"type": "text"}},
        "tool_choice": "auto",
        "tools": [],
        "truncation": "disabled",
        **job.options,
    }


def response(job: JobInfo, outcome: Outcome) -> Json:
    status = _status(outcome)
    failure = outcome.error if status == "failed" else None
    return pending_response(job, Status.RUNNING) | {
        "status": status,
        "output": [item for choice in outcome.choices for item in _output(job, choice)],
        "usage": token_usage(outcome.usage, sum(c.reasoning_tokens for c in outcome.choices)),
        "error": failure and _error(failure),
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
    }


def webhook_event(options: Json, outcome: Outcome) -> str | None:
    return f"response.{_status(outcome)}" if options.get("background") else None


def _status(outcome: Outcome) -> str:
    if outcome.error:
        return "cancelled" if outcome.status == Status.CANCELLED else "failed"
    return "incomplete" if outcome.choices[0].finish_reason == "length" else "completed"


def token_usage(usage: Usage, reasoning_tokens: int = 0) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }


def reasoning_item(text: str) -> Json:
    content = [{"type": "reasoning_text", "text": text}]
    return {"type": "reasoning", "summary": [], "content": content}


def call_item(call: ToolCall) -> Json:
    fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
    return {"type": "function_call"} | fields


class ResponseStream:
    """Items come in the order of `_output`, and each is done when the next begins."""

    def __init__(self, job: JobInfo) -> None:
        self._job = job
        self._numbers = count()
        self._places = _Places(job)
        self._item: Json = {}  # the open one, as far as it has come
        self._logprobs: deque[TokenLogprobs] = deque()  # of text that has not been sent yet
        self._text_length = 0

    def start(self) -> Iterator[bytes]:
        first = Status.QUEUED if self._job.options["background"] else Status.RUNNING
        yield self._event("response.created", response=pending_response(self._job, first))
        running = pending_response(self._job, Status.RUNNING)
        yield self._event("response.in_progress", response=running)

    def advance(self, delta: Delta) -> Iterator[bytes]:
        self._logprobs.extend(delta.logprobs or ())
        if delta.reasoning:
            if not self._item:
                yield from self._open(reasoning_item(""))
            self._item["content"][0]["text"] += delta.reasoning
            yield self._part_event("response.reasoning_text.delta", delta=delta.reasoning)
        for piece in _in_order(delta.text, self._text_length, delta.calls):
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
            yield from self._open(_message_item("", None))
        yield from self._close(whole["output"][-1])
        yield self._event(f"response.{whole['status']}", response=whole)

    def interrupt(self, failure: Failure) -> bytes:
        return data_event(error_body(failure))

    def _text(self, text: str) -> Iterator[bytes]:
        if self._item.get("type") != "message":
            yield from self._open(_message_item("", None))
        self._text_length += len(text)
        [part] = self._item["content"]
        logprobs = token_logprobs(_take_before(self._logprobs, self._text_length))
        part["text"] += text
        part["logprobs"] += logprobs
        yield self._part_event("response.output_text.delta", delta=text, logprobs=logprobs)

    def _call(self, call: CallDelta) -> Iterator[bytes]:
        if call.id:
            yield from self._open(call_item(ToolCall(call.id, call.name, "")))
        self._item["arguments"] += call.arguments
        yield self._item_event("response.function_call_arguments.delta", delta=call.arguments)

    def _open(self, empty: Json) -> Iterator[bytes]:
        if self._item:
            yield from self._close(self._item | {"status": "completed"})
        self._item = self._places.place(empty, "in_progress")
        added: Json = self._item | ({"content": []} if "content" in empty else {})
        yield self._event("response.output_item.added", output_index=self._places.index, item=added)
        for part in empty.get("content", ()):
            yield self._part_event("response.content_part.added", part=part)

    def _close(self, item: Json) -> Iterator[bytes]:
        if item["type"] == "function_call":
            call = {"name": item["name"], "arguments": item["arguments"]}
            yield self._item_event("response.function_call_arguments.done", **call)
        for part in item.get("content", ()):
            text = {name: part[name] for name in ("text", "logprobs") if name in part}
            yield self._part_event(f"response.{part['type']}.done", **text)
            yield self._part_event("response.content_part.done", part=part)
        yield self._event("response.output_item.done", output_index=self._places.index, item=item)

    def _part_event(self, kind: str, **fields: Any) -> bytes:
        return self._item_event(kind, content_index=0, **fields)

    def _item_event(self, kind: str, **fields: Any) -> bytes:
        return self._event(
            kind, item_id=self._item["id"], output_index=self._places.index, **fields
        )

    def _event(self, kind: str, **fields: Any) -> bytes:
        return named_event(kind, {"type": kind, "sequence_number": next(self._numbers), **fields})


def _in_order(text: str, offset: int, calls: Sequence[CallDelta]) -> Iterator[str | CallDelta]:
    """Text and calls as the model wrote them. `offset` is where this text begins in the reply."""
    done = 0
    for call in calls:
        if call.id:
            end = len(text) if call.text_offset is None else call.text_offset - offset
            if end > done:
                yield text[done:end]
                done = end
        yield call
    if done < len(text):
        yield text[done:]


def _take_before(entries: deque[TokenLogprobs], end: int) -> list[TokenLogprobs]:
    """A message has the logprobs of all tokens since the one before it, up to its text's `end`."""
    taken = []
    while entries and entries[0].text_offset < end:
        taken.append(entries.popleft())
    return taken


def _output(job: JobInfo, choice: Choice) -> list[Json]:
    items = [reasoning_item(choice.reasoning)] if choice.reasoning else []
    logprobs, end = deque(choice.logprobs or ()), 0
    pieces = list(_in_order(choice.text, 0, placed_calls(choice)))
    for number, piece in enumerate(pieces, start=1):
        if isinstance(piece, str):
            end += len(piece)
            takes_rest = number == len(pieces) or not choice.call_offsets
            own = list(logprobs) if takes_rest else _take_before(logprobs, end)
            items.append(_message_item(piece, own))
        else:
            items.append(call_item(ToolCall(piece.id, piece.name, piece.arguments)))
    if choice.token_ids and not items:
        items.append(_message_item("", choice.logprobs))
    cut_short = None if choice.finish_reason == "stop" else len(items) - 1
    places = _Places(job)
    return [
        places.place(item, "incomplete" if index == cut_short else "completed")
        for index, item in enumerate(items)
    ]


class _Places:
    """Gives the items of a response their ids, in the order of the output."""

    def __init__(self, job: JobInfo) -> None:
        self.index = -1  # of the latest item
        self._id = job.id
        self._has_called = False

    def place(self, item: Json, status: str) -> Json:
        self.index += 1
        self._has_called |= item["type"] == "function_call"
        prefix = {"reasoning": "rs_", "message": "msg_", "function_call": "fc_"}[item["type"]]
        if self._has_called:  # from the first call on, a type can come more than once
            prefix += f"{self.index}_"
        return {"id": self._id.replace("resp_", prefix), **item, "status": status}


def _message_item(text: str, logprobs: list[TokenLogprobs] | None) -> Json:
    entries = token_logprobs(logprobs or [])
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": entries}
    return {"type": "message", "role": "assistant", "content": [part]}


def _error(failure: Failure) -> Json:
    """OpenAI has few codes for this field. The job has the exact one."""
    code = "server_error" if failure.status >= 500 else "invalid_prompt"
    return {"code": code, "message": failure.message}

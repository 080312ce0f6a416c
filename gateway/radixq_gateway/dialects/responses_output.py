"""A response object, and the events that build one up."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec

from radixq_gateway.dialects.base import Heading, Json
from radixq_gateway.dialects.parameters import error_body, token_text
from radixq_shared.deltas import Delta
from radixq_shared.jobs import Candidate, Choice, Failure, Outcome, Status, TokenLogprobs, Usage


def pending_response(heading: Heading, status: Status) -> Json:
    """A response whose job has not ended."""
    return {
        "id": heading.id,
        "object": "response",
        "created_at": heading.created,
        "model": heading.model,
        "status": "queued" if status == Status.QUEUED else "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
        "metadata": heading.metadata,
        "text": {"format": {"type": "text"}},
        "tool_choice": "auto",
        "tools": [],
        "truncation": "disabled",
        **heading.options,
    }


def response(heading: Heading, outcome: Outcome) -> Json:
    status = response_status(outcome)
    failure = outcome.error if status == "failed" else None
    return pending_response(heading, Status.RUNNING) | {
        "status": status,
        "output": [_message(heading, choice) for choice in outcome.choices if choice.token_ids],
        "usage": token_usage(outcome.usage),
        "error": failure and _error(failure),
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
    }


def response_status(outcome: Outcome) -> str:
    if outcome.error:
        return "cancelled" if outcome.status == Status.CANCELLED else "failed"
    return "incomplete" if outcome.choices[0].finish_reason == "length" else "completed"


def token_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }


class ResponseStream:
    def __init__(self, heading: Heading) -> None:
        self._heading = heading
        self._numbers = count()
        self._place = {"item_id": _message_id(heading), "output_index": 0, "content_index": 0}

    def start(self) -> Iterator[bytes]:
        first = Status.QUEUED if self._heading.options["background"] else Status.RUNNING
        yield self._event("response.created", response=pending_response(self._heading, first))
        running = pending_response(self._heading, Status.RUNNING)
        yield self._event("response.in_progress", response=running)

    def advance(self, delta: Delta) -> Iterator[bytes]:
        if delta.offset == 0:
            empty = _message(self._heading, None)
            yield self._event("response.output_item.added", output_index=0, item=empty)
            yield self._event("response.content_part.added", part=_text("", None), **self._place)
        if delta.text or delta.logprobs:
            change = {"delta": delta.text, "logprobs": _logprobs(delta.logprobs)}
            yield self._event("response.output_text.delta", **change, **self._place)

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        whole = response(self._heading, outcome)
        if outcome.error:
            if outcome.status != Status.CANCELLED:
                yield self._event("response.failed", response=whole)
            # The SDK raises only for an event that has a top-level `error`.
            body = error_body(outcome.error)
            yield self._event("error", **body["error"] | {"type": "error"}, **body)
            return
        [item] = whole["output"]
        [part] = item["content"]
        text = {"text": part["text"], "logprobs": part["logprobs"]}
        yield self._event("response.output_text.done", **text, **self._place)
        yield self._event("response.content_part.done", part=part, **self._place)
        yield self._event("response.output_item.done", output_index=0, item=item)
        yield self._event(f"response.{whole['status']}", response=whole)

    def _event(self, kind: str, **fields: Any) -> bytes:
        event = {"type": kind, "sequence_number": next(self._numbers), **fields}
        return b"event: %b\ndata: %b\n\n" % (kind.encode(), msgspec.json.encode(event))


def _message_id(heading: Heading) -> str:
    return heading.id.replace("resp_", "msg_")


def _message(heading: Heading, choice: Choice | None) -> Json:
    item = {"id": _message_id(heading), "type": "message", "role": "assistant"}
    if choice is None:
        return item | {"status": "in_progress", "content": []}
    status = "completed" if choice.finish_reason == "stop" else "incomplete"
    return item | {"status": status, "content": [_text(choice.text, choice.logprobs)]}


def _text(text: str, logprobs: list[TokenLogprobs] | None) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": _logprobs(logprobs)}


def _logprobs(entries: list[TokenLogprobs] | None) -> list[Json]:
    def spelled(candidate: Candidate) -> Json:
        token = candidate.token
        return {"token": token_text(token), "logprob": candidate.logprob, "bytes": list(token)}

    return [spelled(e.chosen) | {"top_logprobs": [*map(spelled, e.top)]} for e in entries or ()]


def _error(failure: Failure) -> Json:
    """OpenAI has few codes for this field. The job has the exact one."""
    code = "server_error" if failure.status >= 500 else "invalid_prompt"
    return {"code": code, "message": failure.message}

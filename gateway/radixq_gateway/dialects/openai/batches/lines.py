"""The lines of a batch's input, output and error files."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from radixq_gateway.dialects.openai.errors import error_body
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import Body, Endpoint
from radixq_gateway.translation.json_pieces import json_pieces
from radixq_gateway.translation.line_breaks import escape_line_breaks
from radixq_gateway.translation.models import ApiRequest
from radixq_gateway.translation.parsing import parse_json
from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import Failure
from radixq_shared.settings import RequestLimits

MAX_CUSTOM_ID_BYTES = 1024
# Files keep notes of their own under these names, and in a request they change no answer.
_NOTES = {"metadata", "user"}
# Not every endpoint has these, but whoever writes one beside a body means it for the request.
_OTHER_SPELLINGS = {
    "extra_body",
    "functions",
    "max_completion_tokens",
    "max_new_tokens",
    "max_output_tokens",
    "max_tokens",
    "reasoning_effort",
    "response_format",
    "sampling_params",
    "system",
}


def parse_line(line: bytes, endpoint: Endpoint, limits: RequestLimits) -> tuple[str, Json]:
    """A line's `custom_id` and body. What is wrong with the line itself fails its whole batch."""
    if json.detect_encoding(line) not in ("utf-8", "utf-8-sig"):
        raise RequestError("The line is not UTF-8.", code="invalid_json")
    envelope: Any = parse_json(line, limits, "line")
    if not isinstance(envelope, dict):
        raise RequestError("The line is not a JSON object.", code="invalid_json")
    custom_id, body = envelope.get("custom_id"), envelope.get("body")
    _refuse_misplaced(envelope, body if isinstance(body, dict) else {}, endpoint.request)
    if not isinstance(custom_id, str) or not custom_id:
        refuse("custom_id", "must be a string that is not empty")
    if len(msgspec.json.encode(custom_id)) > MAX_CUSTOM_ID_BYTES:
        refuse("custom_id", f"is longer than {MAX_CUSTOM_ID_BYTES} bytes")
    if envelope.get("method") not in ("POST", "post", None):
        refuse("method", "must be POST")
    if envelope.get("url") not in (*spellings(endpoint.path), None):
        refuse("url", f"must be the batch's endpoint, {endpoint.path}", code="mismatched_endpoint")
    if not isinstance(body, dict):
        refuse("body", "must be an object")
    return custom_id, body


def spellings(path: str) -> tuple[str, str]:
    """Azure's batches leave out the version."""
    return path, path.removeprefix("/v1")


def _refuse_misplaced(envelope: Json, body: Json, request: type[ApiRequest]) -> None:
    """A line may carry its author's own fields, such as a label, but no part of the request."""
    if "custom_id" in body and "custom_id" not in envelope:
        refuse("custom_id", "belongs beside `body`, not inside it", code="misplaced_field")
    request_fields = _request_fields(request)
    for name, value in envelope.items():
        if name in request_fields and value is not None and value != body.get(name):
            problem = (
                "is beside `body`, where it would have no effect. A request's parameters belong "
                "inside `body`. If it is a note of your own, give it another name"
            )
            refuse(name, problem, code="misplaced_field")


@cache
def _request_fields(request: type[ApiRequest]) -> frozenset[str]:
    return (request.declared_fields() | _OTHER_SPELLINGS) - _NOTES


def answer_line(
    id: str, custom_id: str, job_id: str | None, answer: Body | Failure
) -> Iterator[bytes]:
    """The line for a request that was answered, if only with an error."""
    status, body = (
        (answer.status, error_body(answer)) if isinstance(answer, Failure) else (200, answer)
    )
    response = {"status_code": status, "request_id": job_id, "body": body}
    return _line({"id": id, "custom_id": custom_id, "response": response, "error": None})


def unanswered_line(id: str, custom_id: str, why: Failure) -> Iterator[bytes]:
    error = {"code": why.code, "message": why.message}
    return _line({"id": id, "custom_id": custom_id, "response": None, "error": error})


def _line(value: Json) -> Iterator[bytes]:
    yield from map(escape_line_breaks, json_pieces(value))
    yield b"\n"

"""From bytes to a validated request, in one place for every route and for batch lines."""

import json
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from radixq_shared.errors import RequestError, first_line
from radixq_shared.jobs import Failure
from radixq_shared.settings import RequestLimits

Model = TypeVar("Model", bound=BaseModel)

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGE = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]
# Steps that pydantic puts in a location, and that are not in the request.
_UNION_TAGS = ("text", "image_url", "refusal", "input_text", "output_text", "input_image")


def enforce(limits: RequestLimits, name: str, amount: int, param: str | None = None) -> None:
    """Refuse an amount that is past the limit of that name."""
    if amount > (limit := getattr(limits, name)):
        subject, flag = f"`{param}`" if param else "The body", name.replace("_", "-")
        message = f"{subject} is past a limit: {amount} is more than --{flag}, which is {limit}."
        raise RequestError(message, code="limit_exceeded", param=param)


def parse_json(data: bytes, limits: RequestLimits, what: str = "body") -> Any:
    """It also takes a byte order mark, UTF-16, and half a surrogate pair, as U+FFFD."""
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        _limit_structure(data, limits)
        try:
            return msgspec.json.decode(data)
        except ValueError:
            # No database or tokenizer takes that half, and only the slower parser does.
            text = json.dumps(json.loads(data.decode()), ensure_ascii=False)
            return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except UnicodeError as error:
        message = f"The {what} is not UTF-8: {first_line(error)}."
        raise RequestError(message, code="invalid_json") from error
    except ValueError as error:
        reason = first_line(error)
        if isinstance(error, json.JSONDecodeError):
            reason = f"{error.msg} at character {error.pos + 1}"
        raise RequestError(
            f"The {what} is not valid JSON: {reason}.", code="invalid_json"
        ) from error


def validate(kind: type[Model], body: Any, limits: RequestLimits) -> Model:
    if isinstance(body, dict):
        _limit_lists(body, limits)
    try:
        request = kind.model_validate(body)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise RequestError.from_failure(describe(problem, problem["loc"])) from None
    enforce(limits, "max_choices", getattr(request, "n", 1), "n")
    return request


def describe(problem: Mapping[str, Any], location: Iterable[str | int]) -> Failure:
    """One of pydantic's errors, as OpenAI would put it."""
    param, after_index = "", False
    for step in location:
        if isinstance(step, int):
            param += f"[{step}]"
        elif not (after_index and step in _UNION_TAGS) and step != "[key]":
            param += f".{step[:100]}"
        after_index = isinstance(step, int)
    reason = problem["msg"][:500]
    if not (param := param.removeprefix(".")):
        return Failure(400, "invalid_value", f"The body is invalid: {reason}.")
    if problem["type"] == "missing":
        return Failure(400, "missing_required_parameter", f"`{param}` is required.", param)
    if problem["type"] == "extra_forbidden":
        return Failure(400, "unknown_parameter", f"`{param}` is not a known parameter.", param)
    return Failure(400, "invalid_value", f"`{param}` is invalid: {reason}.", param)


def _limit_structure(data: bytes, limits: RequestLimits) -> None:
    """Parsed, `[],` takes twenty times its size, so values are counted while they are bytes."""
    containers, commas = _count(data, b"[") + _count(data, b"{"), _count(data, b",")
    if containers <= limits.max_json_depth and commas < limits.max_json_values // 2:
        return
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    enforce(limits, "max_json_values", data.count(b'"') // 4)  # a member has two strings
    outside_strings = b"".join(data.split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    enforce(limits, "max_json_values", outside_strings.count(b",") + len(brackets) // 2)
    depths = accumulate(map(_DEPTH_CHANGE.__getitem__, brackets))
    enforce(limits, "max_json_depth", max(depths, default=0))


def _count(data: bytes, byte: bytes) -> int:
    """`find` is ten times as fast as `count`, and skips the long stretches that images make."""
    found = start = 0
    while found < 64 and (start := data.find(byte, start) + 1):
        found += 1
    return found + (data.count(byte, start) if start else 0)


def _limit_lists(body: dict[str, Any], limits: RequestLimits) -> None:
    """These come before validation, which makes an object of each item."""
    enforce(limits, "max_stop_strings", _length(body.get("stop")), "stop")
    for param in ("messages", "input"):
        # A list of token ids is no conversation.
        if isinstance(messages := body.get(param), list) and dict in map(type, messages[:1]):
            enforce(limits, "max_messages", len(messages), param)
            parts = sum(
                _length(message.get("content")) + _length(message.get("tool_calls"))
                for message in messages
                if isinstance(message, dict)
            )
            enforce(limits, "max_content_parts", parts, param)


def _length(value: object) -> int:
    return len(value) if isinstance(value, list) else 0

"""From bytes to a validated request, in one place for every route and for batch lines."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from pydantic import ValidationError

from radixq_gateway.translation.limits import enforce
from radixq_gateway.translation.models import REFUSED_FIELD, RequestModel
from radixq_gateway.translation.unknown_fields import IgnoredFields, path_of
from radixq_shared.errors import RequestError, first_line
from radixq_shared.jobs import Failure
from radixq_shared.settings import RequestLimits

Model = TypeVar("Model", bound=RequestModel)

WINDOW_BYTES = 64 << 10
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGE = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]


def parse_json(data: bytes | bytearray, limits: RequestLimits, what: str = "body") -> Any:
    """Also takes a byte order mark, UTF-16, and half a surrogate pair, as U+FFFD."""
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
            reason = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise RequestError(
            f"The {what} is not valid JSON: {reason}.", code="invalid_json"
        ) from error


class Validated(NamedTuple, Generic[Model]):
    request: Model
    ignored: list[str]  # the paths of unknown fields


def validate(kind: type[Model], body: Any, limits: RequestLimits) -> Validated[Model]:
    if isinstance(body, dict):
        kind.check_lengths(body, limits)
    ignored = IgnoredFields()
    try:
        return Validated(kind.model_validate(body, context=ignored), ignored.paths_in(body))
    except ValidationError as error:
        problem = error.errors()[0]
        location = _without_tags(problem["loc"], _union_tags(kind))
        raise RequestError.from_failure(validation_failure(problem, location)) from None


def validation_failure(problem: Mapping[str, Any], location: Iterable[str | int]) -> Failure:
    """One of pydantic's errors, with its location as a path into the request."""
    steps = tuple(step for step in location if step != "[key]")
    if problem["type"] == REFUSED_FIELD:
        param = path_of((*steps, problem["ctx"]["field"]))
        return Failure(400, problem["ctx"]["code"], f"`{param}` {problem['msg']}", param)
    if problem["type"] == "union_tag_not_found":
        tag = problem["ctx"]["discriminator"].strip("'")
        return validation_failure({"type": "missing", "msg": ""}, (*steps, tag))
    param, reason = path_of(steps), _reason(problem)[:500]
    if not param:
        return Failure(400, "invalid_value", f"The body is invalid: {reason}.")
    if problem["type"] == "missing":
        return Failure(400, "missing_required_parameter", f"`{param}` is required.", param)
    return Failure(400, "invalid_value", f"`{param}` is invalid: {reason}.", param)


def _reason(problem: Mapping[str, Any]) -> str:
    match problem:
        case {"type": "literal_error", "input": str(given), "ctx": {"expected": expected}}:
            return f"it must be {expected}, not {given[:100]!r}"
        case {"type": "union_tag_invalid", "ctx": {"tag": given, "expected_tags": expected}}:
            return f"{given[:100]!r} is not supported here, only {expected}"
        case {"type": "model_type" | "model_attributes_type" | "dict_type"}:
            return "it must be an object"
    return str(problem["msg"]).removeprefix("Value error, ")


def _without_tags(location: Iterable[str | int], tags: Container[str | int]) -> list[str | int]:
    """After the index of an item in a tagged union, pydantic inserts the item's tag."""
    steps = pairwise(("", *location))
    return [step for before, step in steps if not (isinstance(before, int) and step in tags)]


@cache
def _union_tags(kind: type[RequestModel]) -> frozenset[str]:
    def tags(schema: Any) -> Iterator[str]:
        if isinstance(schema, dict):
            yield from schema.get("discriminator", {}).get("mapping", ())
            schema = list(schema.values())
        for member in schema if isinstance(schema, list) else ():
            yield from tags(member)

    return frozenset(tags(kind.model_json_schema()))


def most_values(data: bytes | bytearray, limits: RequestLimits) -> int:
    """At least as many as `parse_json` would make, counted without regard to strings."""
    return min(sum(_count(data, mark) for mark in (b",", b"[", b"{")), limits.max_json_values)


def _limit_structure(data: bytes | bytearray, limits: RequestLimits) -> None:
    """Parsed, `[],` takes twenty times its size, so values are counted while they are bytes."""
    containers, commas = _count(data, b"[") + _count(data, b"{"), _count(data, b",")
    if containers <= limits.max_json_depth and commas < limits.max_json_values // 2:
        return
    brackets, commas, quotes = bytearray(), 0, 0
    for window in _without_escapes(data):
        parts = window.split(b'"')
        outside_strings = b"".join(parts[quotes % 2 :: 2])
        quotes += len(parts) - 1
        commas += outside_strings.count(b",")
        brackets += outside_strings.translate(None, _NOT_BRACKETS)
        values = max(commas + len(brackets) // 2, quotes // 4)  # a member has two strings
        enforce(limits, "max_json_values", values)
    depths = accumulate(map(_DEPTH_CHANGE.__getitem__, brackets))
    enforce(limits, "max_json_depth", max(depths, default=0))


def _without_escapes(data: bytes | bytearray) -> Iterator[bytes]:
    """A window at a time, so that the copies are small. Each quote left begins or ends a string."""
    start = 0
    while start < len(data):
        window = bytes(data[start : start + WINDOW_BYTES]).replace(b"\\\\", b"")
        start += WINDOW_BYTES + window.endswith(b"\\")  # which escapes the next byte
        yield window.replace(b'\\"', b"")


def _count(data: bytes | bytearray, byte: bytes) -> int:
    """`find` is ten times as fast as `count`, and skips the long stretches that images make."""
    found = start = 0
    while found < 64 and (start := data.find(byte, start) + 1):
        found += 1
    return found + (data.count(byte, start) if start else 0)

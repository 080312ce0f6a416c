"""Telling a client whose base URL is wrong what to set.

A client's path is its base URL's path and then a tail of its own. The tail is a whole route, or a
route without its first segment. So a path that ends in such a tail shows what the base should be.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from starlette.routing import Match
from starlette.types import Scope

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.route_table import Entry, RouteTable
from radixq_shared.errors import RequestError

MAX_PATH_LENGTH = 300  # a longer one is no slip, and would be repeated in the message
MAX_EXAMPLES = 2


@dataclass(frozen=True)
class Mistake:
    meant: Entry
    message: str

    @property
    def error(self) -> RequestError:
        return RequestError(self.message, code="not_found", status=404)


@dataclass(frozen=True)
class _Reading:
    """One way to split a path into a base and a route's tail."""

    entry: Entry
    base: Sequence[str]
    right_base: Sequence[str]
    tail: Sequence[str]

    @property
    def right_path(self) -> str:
        return _path([*self.right_base, *self.tail])

    @property
    def may_be_another_api(self) -> bool:
        """Such as /v1/fine_tuning/jobs, which only happens to end like a route."""
        shared = len(self.right_base)
        extra = self.base[shared:]
        if not shared or self.base[:shared] != self.right_base or not extra:
            return False
        return extra != self.right_base and extra != self.tail


def diagnose(routes: RouteTable, scope: Scope) -> Mistake | None:
    """For a request that matches no route."""
    method, path, prefix = scope["method"], scope["path"], scope.get("path_prefix", "")
    if len(path) > MAX_PATH_LENGTH:
        return None
    public = [entry for entry in routes if getattr(entry.route, "include_in_schema", False)]
    if any(each.is_fixed and each.route.matches(scope)[0] is Match.PARTIAL for each in public):
        return None  # only the method is wrong
    entries = [entry for entry in public if method in (entry.route.methods or ())]
    segments, sent = _segments(path), f"{method} {prefix}{path}"
    readings = [reading for entry in entries for reading in _readings(entry, segments)]
    if readings := [reading for reading in readings if reading.right_path != path]:
        best = max(readings, key=lambda each: (len(each.tail), each.entry.is_fixed))
        right = prefix + best.right_path
        advice = _advice(best, {_segments(each.route.path)[0] for each in public}, prefix)
        if best.may_be_another_api:
            hint = f"If you meant {right}, {advice[0].lower()}{advice[1:]}"
        else:
            hint = f"The right path is {right}. {advice}"
        return Mistake(best.entry, f"{sent} is not a route. {hint}")
    if below := [entry for entry in entries if _is_example(entry, segments)]:
        below.sort(key=lambda each: (not each.operation.streams, len(each.route.path or "")))
        paths = " or ".join(f"{prefix}{entry.route.path}" for entry in below[:MAX_EXAMPLES])
        advice = f"A client adds the rest to its base URL, as in {paths}."
        return Mistake(below[0], f"{sent} is only the start of a route. {advice}")
    return None


def _readings(entry: Entry, segments: Sequence[str]) -> Iterator[_Reading]:
    route = _segments(entry.route.path)
    for start in range(min(2, len(route))):
        pattern = route[start:]
        base, tail = segments[: -len(pattern)], segments[-len(pattern) :]
        # Any path would fit a tail that begins with a parameter.
        if len(tail) == len(pattern) and tail[0] == pattern[0] and all(map(_fits, tail, pattern)):
            yield _Reading(entry, base, route[:start], tail)


def _advice(reading: _Reading, first_segments: set[str], prefix: str) -> str:
    base, right = reading.base, reading.right_base
    if base == right:
        return "Remove the extra slash, which is usually at the end of the base URL."
    if not base:
        return f"Add {_path(right)} to the end of the base URL."
    if base[: len(right)] != right:
        return f"In the base URL, replace {_path(base)} with {_path(right)}."
    extra = _path(base[len(right) :])
    if base[0] in first_segments:
        return f"Remove {extra} from the end of the base URL."
    flag = f"--root-path {prefix}{extra}"
    return f"Remove {extra} from the base URL, or start the gateway with `{flag}`."


def _is_example(entry: Entry, start: Sequence[str]) -> bool:
    is_below = _segments(entry.route.path)[: len(start)] == start
    return is_below and entry.is_fixed and entry.operation.access is Access.CLIENT


def _fits(segment: str, pattern: str) -> bool:
    return segment == pattern or pattern.startswith("{")


def _segments(path: str | None) -> list[str]:
    return [segment for segment in (path or "").split("/") if segment]


def _path(segments: Sequence[str]) -> str:
    return "/" + "/".join(segments)

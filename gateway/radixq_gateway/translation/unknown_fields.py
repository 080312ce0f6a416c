"""The fields that a request has and its model does not declare: misspellings, and the rest."""

import re
from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache
from typing import Any

from radixq_gateway.translation.draft import Json
from radixq_shared.errors import RequestError

MAX_UNKNOWN_FIELDS = 256  # each is compared with every known field
MAX_NAME_LENGTH = 100
SHORT_NAME_LENGTH = 5

Location = tuple[str | int, ...]


def path_of(location: Location) -> str:
    """A location as errors show it, such as `messages[0].content`."""
    steps = (f"[{s}]" if isinstance(s, int) else f".{s[:MAX_NAME_LENGTH]}" for s in location)
    return "".join(steps).removeprefix(".")


def intended_field(
    name: str, declared: frozenset[str], known: frozenset[str], given: Json
) -> str | None:
    """The field that `name` is a near miss of. It must be nearer to one that is not declared."""
    name = name[:MAX_NAME_LENGTH]
    field = _nearest(name, declared, 3) or _nearest(name, known, 1)
    # Short words resemble each other by chance, as `mode` beside `model` does.
    if field and field in given and len(field) <= SHORT_NAME_LENGTH:
        return None
    return field


@lru_cache(maxsize=1024)
def _nearest(name: str, known: frozenset[str], max_unmatched_letters: int) -> str | None:
    typed, fields = _letters(name), {_letters(field): field for field in sorted(known)}
    for near in get_close_matches(typed, fields, cutoff=0.75):
        matcher = SequenceMatcher(None, near, typed)
        unmatched = round((1 - matcher.ratio()) * (len(near) + len(typed)))
        is_transposed = sorted(near) == sorted(typed)
        if is_transposed or (matcher.ratio() > 0.82 and unmatched <= max_unmatched_letters):
            return fields[near]
    return None


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


class IgnoredFields:
    """Collects the ignored fields of one request while it is validated.

    Only the first is kept of a field that each message or tool repeats.
    """

    def __init__(self) -> None:
        self._holders: dict[tuple[Hashable, str], Json] = {}

    def add(self, kind: Hashable, name: str, holder: Json) -> None:
        """`holder` is the object that has the field, and `kind` is that object's model."""
        self._holders.setdefault((kind, name), holder)
        if len(self._holders) > MAX_UNKNOWN_FIELDS:
            message = f"The body has more than {MAX_UNKNOWN_FIELDS} unknown fields."
            raise RequestError(message, code="limit_exceeded")

    def paths_in(self, body: Any) -> list[str]:
        """A validator is not told where its object is, so the objects are looked for afterwards."""
        wanted = {id(holder) for holder in self._holders.values()}
        found: dict[int, Location] = {}
        objects = _objects(body, ())
        while len(found) < len(wanted) and (each := next(objects, None)):
            if id(each[0]) in wanted:
                found[id(each[0])] = each[1]
        located = (
            (*found.get(id(holder), ()), name) for (_, name), holder in self._holders.items()
        )
        return list(dict.fromkeys(map(path_of, located)))


def _objects(value: Any, location: Location) -> Iterator[tuple[Json, Location]]:
    if isinstance(value, dict):
        yield value, location
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, dict | list):
            yield from _objects(member, (*location, key))

"""JSON Lines, whether each line is a row or a request."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from radixq.bulk.readers.table import SteadyFile
from radixq.bulk.work import Row
from radixq_shared.errors import CommandError
from radixq_shared.json_lines import layout_mistake


class Line(NamedTuple):
    number: int
    text: bytes
    fields: dict[str, Any]
    problem: str | None = None


class JsonLines:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = SteadyFile(path)

    def __iter__(self) -> Iterator[Line]:
        return self._file.read(read_lines(self._path))


class JsonTable:
    """Its columns are the keys of all lines, in the order that they first appear."""

    noun = "rows"

    def __init__(self, path: Path) -> None:
        self._lines = JsonLines(path)
        keys: dict[str, Any] = {}
        for line in self._lines:
            keys |= line.fields
        if not keys:
            raise CommandError(f"{path} has no rows.")
        self.columns = list(keys)

    def rows(self) -> Iterator[Row]:
        for line in self._lines:
            yield Row(line.number, [*map(line.fields.get, self.columns)], line.problem)

    def place(self, number: int) -> str:
        return f"Line {number}"


def read_lines(path: Path) -> Iterator[Line]:
    """A bad line fails alone, unless it is the first and shows that the file is not JSON Lines."""
    is_first = True
    with path.open("rb") as file:
        for number, raw in enumerate(file, start=1):
            if not (text := raw.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                yield Line(number, text, _parse(text))
            except (ValueError, RecursionError) as error:
                mistake = layout_mistake(text)
                if mistake and is_first:
                    raise CommandError(f"Line {number}: {mistake}") from None
                yield Line(number, text, {}, mistake or _problem(error))
            is_first = False


def _parse(text: bytes) -> dict[str, Any]:
    try:
        fields = msgspec.json.decode(text)
    except ValueError:
        # Only the slower parser takes NaN, and half a surrogate pair, which becomes U+FFFD.
        again = json.dumps(json.loads(text.decode()), ensure_ascii=False)
        fields = json.loads(again.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if not isinstance(fields, dict):
        raise ValueError("it is another kind of value")
    return fields


def _problem(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "The line is not UTF-8."
    if isinstance(error, json.JSONDecodeError):
        reason = error.msg.removesuffix(" at")
        return f"The line is not valid JSON: {reason} at character {error.pos + 1}."
    return f"The line is not a JSON object: {error}."

"""Work that is already in OpenAI's batch format. Its lines and their results pass through."""

import re
from collections.abc import Iterator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from radixq.bulk.options import TableOptions
from radixq.bulk.readers import json_lines
from radixq.bulk.work import CHAT, BadRow, Result, Results, Row
from radixq_shared.errors import CommandError

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
_LINE_NUMBER = re.compile(rb'-\d+"')  # the end of `id`, which is a result's first field


def is_request_file(path: Path, options: TableOptions) -> bool:
    if options.prompt or options.prompt_file or options.image_column:
        return False
    if path.is_dir() or path.suffix.lower() in _TABLES:
        return False
    first = _first_object(path)
    return not first or "custom_id" in first or "body" in first


class RequestFile:
    noun = "requests"
    settings = b""
    keeps_answers = False

    def __init__(self, path: Path, options: TableOptions, output: Path) -> None:
        flags = (field.name for field in fields(options))
        options.refuse(*flags, because="each line of this file is a whole request")
        if output.suffix.lower() in _TABLES:
            raise CommandError("The results of a file of requests are JSON Lines: use .jsonl.")
        self._lines = json_lines.JsonLines(path)
        url = _first_object(path).get("url")
        self.endpoint = url if isinstance(url, str) else CHAT

    def rows(self) -> Iterator[Row]:
        for line in self._lines:
            yield Row(line.number, (line.text, line.fields.get("custom_id")), line.problem)

    def place(self, number: int) -> str:
        return f"Line {number}"

    def question(self, row: Row) -> bytes:
        text, custom_id = row.cells
        if row.problem:
            raise BadRow(row.problem)
        if not (custom_id and isinstance(custom_id, str)):
            raise BadRow("`custom_id` must be a string that is not empty.")
        return bytes(text)

    def line(self, row: Row, question: bytes) -> bytes:
        return question

    def result(self, line: bytes, reported: Result, body: Any) -> Result:
        return reported._replace(answer=line)

    def check_size(self, count: int) -> None:
        pass

    def write(self, target: Path, count: int, results: Results) -> None:
        """Each `id` ends with its line's number in the input, whichever batch the line was in."""
        with target.open("wb") as file:
            for row, result in zip(islice(self.rows(), count), results(), strict=True):
                line = result.answer or _unanswered(row, result)
                file.write(_LINE_NUMBER.sub(b'-%d"' % row.number, line, count=1))


def _first_object(path: Path) -> dict[str, Any]:
    return next((line.fields for line in json_lines.read_lines(path) if line.fields), {})


def _unanswered(row: Row, result: Result) -> bytes:
    error = {"code": f"request_{result.ending}", "message": result.error}
    line = {"id": "batch_req-0", "custom_id": row.cells[1], "response": None, "error": error}
    return msgspec.json.encode(line) + b"\n"

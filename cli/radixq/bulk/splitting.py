"""Cutting the rows that have no result into files that each fit a batch."""

import hashlib
import re
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from radixq.bulk.journal import Journal
from radixq.bulk.work import BadRow, Row, Work
from radixq_shared.errors import CommandError
from radixq_shared.settings import RequestLimits

_DEFAULTS = RequestLimits()
_NAMED_LIMIT = re.compile(r"--max-(batch-lines|body-bytes|file-bytes), which is (\d+)")
_STORAGE_LIMIT = re.compile(r" of ([\d,]+) bytes")


@dataclass
class Limits:
    """A gateway's defaults, until a refusal shows that its operator has chosen others."""

    batch_lines: int = _DEFAULTS.max_batch_lines
    file_bytes: int = _DEFAULTS.max_file_bytes
    body_bytes: int | None = None

    def learn(self, message: str) -> bool:
        """Whether the refusal names a limit that splitting can keep to."""
        if found := _NAMED_LIMIT.search(message):
            setattr(self, found[1].replace("-", "_"), int(found[2]))
        return bool(found)

    def learn_storage(self, message: str) -> None:
        """A batch stores its input file, its jobs and its results, and the next is uploaded."""
        if found := _STORAGE_LIMIT.search(message):
            self.file_bytes = min(self.file_bytes, int(found[1].replace(",", "")) // 4)


class Asked(NamedTuple):
    digest: bytes
    question: bytes
    problem: str | None


@dataclass
class Part:
    file: IO[bytes]
    requests: list[int] = field(default_factory=list)
    size: int = 0


def ask(work: Work, row: Row) -> Asked:
    try:
        question, problem = work.question(row), None
    except BadRow as error:
        question, problem = str(error).encode(), str(error)
    return Asked(hashlib.sha256(question).digest()[:16], question, problem)


def parts(
    work: Work, journal: Journal, limits: Limits, folder: Path
) -> Generator[Part, None, None]:
    """Each part lasts until the next is asked for. A line that fills a file gets its own."""
    with tempfile.TemporaryFile(dir=folder) as file:
        part = Part(file)
        for request, line in _lines(work, journal, limits):
            is_full = len(part.requests) >= limits.batch_lines
            if part.requests and (is_full or part.size + len(line) + 1 > limits.file_bytes):
                yield part
                file.seek(0)
                file.truncate()
                part = Part(file)
            file.writelines((line, b"\n"))
            part.requests.append(request)
            part.size += len(line) + 1
        if part.requests:
            yield part


def _lines(work: Work, journal: Journal, limits: Limits) -> Iterator[tuple[int, bytes]]:
    """The unsent requests. Those that would spoil a batch fail here."""
    rows = work.rows()
    for number, request, digest in journal.unsent():
        row = next((row for row in rows if row.number >= number), None)
        if row is None or (asked := ask(work, row)).digest != digest:
            raise input_changed()
        if asked.problem:
            journal.fail_unsent(request, asked.problem)
            continue
        line = work.line(row, asked.question)
        if limits.body_bytes and len(line) > limits.body_bytes:
            problem = (
                f"The request has {len(line)} bytes, "
                f"and the server's --max-body-bytes is {limits.body_bytes}."
            )
            journal.fail_unsent(request, problem)
        else:
            yield request, line


def input_changed() -> CommandError:
    return CommandError(
        "The input changed during the run. "
        "Run the same command again, and the rows that are unchanged will keep their answers."
    )

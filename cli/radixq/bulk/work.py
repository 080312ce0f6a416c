"""What a run needs to know about its input, whether that is a table or a file of requests."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

CHAT = "/v1/chat/completions"
COMPLETED, FAILED = "completed", "failed"


class Row(NamedTuple):
    number: int  # as its file's own program shows it; the numbers rise, and may have gaps
    cells: Sequence[Any]
    problem: str | None = None  # why the row could not be read whole


class BadRow(Exception):
    """The row fails with this message, and is not sent."""


class Result(NamedTuple):
    ending: str  # completed, failed, cancelled or expired
    answer: bytes | None = None  # in the form that its `Work` chose
    error: str | None = None


Results = Callable[[], Iterator[Result]]  # each call starts at the first row


class Work(Protocol):
    noun: str  # what the summary counts
    endpoint: str
    settings: bytes  # what all requests share, and --retry-failed may change
    keeps_answers: bool  # whether a finished run's answers serve the next run

    def rows(self) -> Iterator[Row]: ...

    def place(self, number: int) -> str:
        """A row's name in a message."""

    def question(self, row: Row) -> bytes:
        """All that a row's answer depends on, apart from `settings`. Raises `BadRow`."""

    def line(self, row: Row, question: bytes) -> bytes:
        """The row as a line of a batch, without the line feed."""

    def result(self, line: bytes, reported: Result, body: Any) -> Result:
        """What to keep of a line of a batch's output or error file."""

    def check_size(self, count: int) -> None:
        """Refuse more rows than the output can hold."""

    def write(self, target: Path, count: int, results: Results) -> None:
        """Write the first `count` rows with their results."""

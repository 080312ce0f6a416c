"""What every reader gives, and what they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from radixq.bulk.splitting import input_changed
from radixq.bulk.work import Row
from radixq.tables import distinct
from radixq_shared.errors import CommandError

T = TypeVar("T")

Say = Callable[[str], None]


class Table(Protocol):
    noun: str
    columns: list[str]  # distinct, and in the order of a row's cells

    def rows(self) -> Iterator[Row]:
        """Each call starts at the first row."""

    def place(self, number: int) -> str: ...


class SteadyFile:
    """A file that is read several times, and must be the same each time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = self._now()

    def read(self, items: Iterable[T]) -> Iterator[T]:
        self._check()
        yield from items
        self._check()

    def _check(self) -> None:
        if self._now() != self._stamp:
            raise input_changed()

    def _now(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns


def column_names(names: Sequence[str], say: Say) -> list[str]:
    """No column keeps a name that is repeated, so a prompt cannot pick the wrong one."""
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name}_{seen[name]}" if counts[name] > 1 else name)
        if seen[name] == 2:
            say(f"Several columns are named `{name}`, so they become `{name}_1`, `{name}_2`...")
    return distinct(numbered)


def not_utf8(path: Path, error: UnicodeDecodeError) -> CommandError:
    near = error.object[max(error.start - 20, 0) : error.start + 10]
    return CommandError(
        f"{path} is not UTF-8, near {repr(near)[1:]}. "
        'Save it again as UTF-8. In Excel, that is "CSV UTF-8".'
    )

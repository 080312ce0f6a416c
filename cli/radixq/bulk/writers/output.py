"""What every writer takes: the input's rows, and the cells that the run adds to each."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from radixq.bulk.readers.table import Say, Table


class Vector(list[float]):
    """Its numbers are 32-bit floats."""


class Column(NamedTuple):
    name: str
    type: type | None  # None if only its values can tell


@dataclass(frozen=True)
class Output:
    table: Table
    count: int
    added: Sequence[Column]
    added_cells: Callable[[], Iterator[list[Any]]]

    @property
    def names(self) -> list[str]:
        return [*self.table.columns, *(column.name for column in self.added)]

    def rows(self) -> Iterator[list[Any]]:
        for row, added in zip(
            islice(self.table.rows(), self.count), self.added_cells(), strict=True
        ):
            yield [*row.cells, *added]


class Writer(ABC):
    def check(self, added: Sequence[Column], count: int) -> None:  # noqa: B027
        """Refuse what the format cannot hold, before it is paid for."""

    @abstractmethod
    def write(self, target: Path, output: Output, say: Say) -> None: ...

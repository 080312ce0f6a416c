"""Parquet, a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from radixq.bulk.readers.table import Say, SteadyFile, column_names
from radixq.bulk.work import Row
from radixq_shared.errors import CommandError, first_line

BATCH_ROWS = 256
BATCH_BYTES = 4 << 20  # since a cell may hold a photo


class ParquetTable:
    noun = "rows"

    def __init__(self, path: Path, say: Say) -> None:
        self._path = path
        self._file = SteadyFile(path)
        with self._open() as file:
            self.schema = file.schema_arrow
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = [group.total_byte_size // (group.num_rows or 1) for group in groups]
        self._batch_rows = min(BATCH_BYTES // max([1, *row_bytes]) + 1, BATCH_ROWS)
        self.columns = column_names(self.schema.names, say)

    def batches(self) -> Iterator[Any]:
        with self._open() as file:
            for group in range(file.num_row_groups):
                batches = file.iter_batches(self._batch_rows, [group], use_threads=False)
                yield from self._file.read(batches)

    def rows(self) -> Iterator[Row]:
        numbers = count(1)
        for batch in self.batches():
            with self._reading():
                columns = [_values(column) for column in batch.columns]
            for cells in zip(*columns, strict=True):
                yield Row(next(numbers), cells)

    def place(self, number: int) -> str:
        return f"Row {number}"

    @contextmanager
    def _open(self) -> Iterator[Any]:
        options = {"buffer_size": 1 << 20, "pre_buffer": False}
        with self._reading(), pq.ParquetFile(self._path, **options) as file:
            yield file

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, ValueError, OverflowError) as error:
            reason = first_line(error).removesuffix(".")
            raise CommandError(f"{self._path} cannot be read as Parquet: {reason}.") from error


def _values(column: Any) -> Any:
    if pa.types.is_float32(column.type):  # or 0.1 would become 0.10000000149011612
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999
        return column.cast(pa.string()).to_pylist()

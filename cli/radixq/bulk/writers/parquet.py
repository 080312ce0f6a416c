"""Parquet. The columns of a Parquet input are copied, and other columns get the type that fits."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from radixq.bulk.cells import as_text, plain
from radixq.bulk.readers.parquet import BATCH_ROWS, ParquetTable
from radixq.bulk.readers.table import Say
from radixq.bulk.writers.output import Column, Output, Vector, Writer

ROW_GROUP_BYTES = 8 << 20

# Each type, after the kinds of value that it holds exactly. The first that fits is chosen.
_TYPES: list[tuple[set[Any], Any]] = [
    ({str}, pa.string()),
    ({bool}, pa.bool_()),
    ({int, "long"}, pa.int64()),
    ({int, float}, pa.float64()),
    ({datetime}, pa.timestamp("us")),
    ({time}, pa.time64("us")),
    ({timedelta}, pa.duration("us")),
    ({Vector}, pa.list_(pa.float32())),
]


class ParquetWriter(Writer):
    def write(self, target: Path, output: Output, say: Say) -> None:
        if isinstance(table := output.table, ParquetTable):
            copied = zip(table.schema, table.columns, strict=True)
            added = _fields(output.added, output.added_cells())
            fields = [*(field.with_name(name) for field, name in copied), *added]
            schema = pa.schema(fields, table.schema.metadata)
            batches = _beside(table, output.added_cells(), added)
        else:
            columns = [*(Column(name, None) for name in table.columns), *output.added]
            schema = pa.schema(_fields(columns, output.rows()))
            batches = _batches(output.rows(), schema)
        with pq.ParquetWriter(target, schema) as writer:
            group, size = [], 0
            for arrays in batches:
                group.append(pa.record_batch(arrays, schema=schema))
                if (size := size + group[-1].nbytes) >= ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))


def _beside(table: ParquetTable, added: Iterator[list[Any]], fields: Any) -> Iterator[list[Any]]:
    for batch in table.batches():
        if not (rows := list(islice(added, len(batch)))):
            return
        yield [*batch.slice(0, len(rows)).columns, *_arrays(rows, fields)]


def _batches(rows: Iterator[list[Any]], fields: Any) -> Iterator[list[Any]]:
    while some := list(islice(rows, BATCH_ROWS)):
        yield _arrays(some, fields)


def _arrays(rows: Sequence[list[Any]], fields: Any) -> list[Any]:
    arrays = []
    for values, field in zip(zip(*rows, strict=True), fields, strict=True):
        convert = as_text if field.type == pa.string() else plain
        arrays.append(pa.array([None if v is None else convert(v) for v in values], field.type))
    return arrays


def _fields(columns: Sequence[Column], rows: Iterable[list[Any]]) -> list[Any]:
    """A column whose values share no type is text, in which objects are JSON."""
    kinds: list[set[Any]] = [{column.type} if column.type else set() for column in columns]
    for cells in rows:
        for seen, value in zip(kinds, cells, strict=True):
            seen.add(_kind(plain(value)))
    types = (_type(seen) or pa.string() for seen in kinds)
    return [pa.field(column.name, type) for column, type in zip(columns, types, strict=True)]


def _kind(value: Any) -> Any:
    if type(value) is list:
        return frozenset(map(_kind, value))
    if type(value) is int and abs(value) > 1 << 53:  # a float would round it
        return "long" if abs(value) < 1 << 63 else "too long"
    return type(value)


def _type(kinds: set[Any]) -> Any:
    """None if no type fits. The kind of a list is the set of its items' kinds."""
    kinds = kinds - {type(None)}
    if kinds and all(isinstance(kind, frozenset) for kind in kinds):
        items = _type(set().union(*kinds))
        return items and pa.list_(items)
    return next((arrow_type for held, arrow_type in _TYPES if kinds <= held), None)

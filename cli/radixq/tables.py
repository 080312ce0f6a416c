"""Printing a query's rows."""

import csv
import json
import sys
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from enum import StrEnum
from itertools import count
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from radixq_shared.terminal import printable


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option(envvar="RADIXQ_FORMAT", help="The output format.")]


def print_rows(columns: list[str], rows: Sequence[Sequence[object]], format: Format) -> None:
    values = [[_plain(value) for value in row] for row in rows]
    if format == Format.JSON:
        keys = distinct(columns)
        objects = [dict(zip(keys, row, strict=True)) for row in values]
        print(json.dumps(objects, indent=2, default=_plain))
    elif format == Format.CSV:
        cells = (map(_csv_cell, row) for row in [list[object](columns), *values])
        csv.writer(sys.stdout, lineterminator="\n").writerows(cells)
    else:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in columns:
            table.add_column(_cell(column))
        for row in values:
            table.add_row(*map(_cell, row))
        # As wide as it needs to be, like psql's: fitting many columns would leave each unreadable.
        Console(width=1_000_000).print(table)


def distinct(columns: list[str]) -> list[str]:
    """A join can repeat a name, and an object cannot: `id`, `id` become `id`, `id_2`."""
    keys: list[str] = []
    for column in columns:
        numbered = (f"{column}_{n}" for n in count(2))
        free = (key for key in numbered if key not in keys and key not in columns)
        keys.append(next(free) if column in keys else column)
    return keys


def _plain(value: object) -> object:
    match value:
        case None | bool() | int() | float() | str() | list() | dict():
            return value
        case Decimal():
            return int(value) if value.is_finite() and value == int(value) else float(value)
        case bytes() | memoryview():
            return value.hex()
        case date():
            return value.isoformat()
    return str(value)


def _object_as_text(value: object) -> object:
    """PostgreSQL's driver decodes a column of JSON."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value


def _cell(value: object) -> Text:
    """Stored text is users' text, so neither Rich nor the terminal may interpret it."""
    text = printable("" if value is None else str(_object_as_text(value)))
    return Text(text, justify="right" if isinstance(value, int | float) else "left")


def _csv_cell(value: object) -> object:
    """A spreadsheet would take a cell that begins with =, +, - or @ for a formula."""
    if not isinstance(value := _object_as_text(value), str):
        return value
    text = "\n".join(map(printable, value.split("\n")))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""CSV and TSV that are safe to open in a spreadsheet."""

import csv
import re
from pathlib import Path
from typing import Any

from radixq.bulk.cells import as_text
from radixq.bulk.readers.table import Say
from radixq.bulk.writers.output import Output, Writer

_FORMULA = re.compile(r"\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"\s*[+-][\d.,\s]*+([eE][+-]?\d+)?%?\s*")


class DelimitedWriter(Writer):
    def __init__(self, separator: str) -> None:
        self._separator = separator

    def write(self, target: Path, output: Output, say: Say) -> None:
        """Excel takes a file for UTF-8 only if it has a byte order mark."""
        given = len(output.table.columns)
        with target.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter=self._separator)
            writer.writerow(map(_input_cell, output.names))
            for cells in output.rows():
                writer.writerow([*map(_input_cell, cells[:given]), *map(_cell, cells[given:])])


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else as_text(value)


def _input_cell(value: Any) -> str:
    """A CSV's numbers are text too, and must come out as they went in."""
    return value if isinstance(value, str) and _SIGNED_NUMBER.fullmatch(value) else _cell(value)

"""An Excel workbook, written a row at a time. Text is stored as text, and never as a formula."""

import math
import tempfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from radixq.bulk.cells import Formatted, as_text
from radixq.bulk.readers.table import Say
from radixq.bulk.writers.output import Column, Output, Vector, Writer
from radixq_shared.errors import CommandError

MAX_ROWS = 1_048_575  # below the header
MAX_CHARACTERS = 32_767  # in a cell
MAX_DIGITS = 15  # in a number
COLUMN_WIDTH, ANSWER_WIDTH = 20, 60


class ExcelWriter(Writer):
    def check(self, added: Sequence[Column], count: int) -> None:
        if count > MAX_ROWS:
            raise CommandError(f"A sheet holds {MAX_ROWS:,} rows. Write .csv or .parquet instead.")
        if any(column.type is Vector for column in added):
            raise CommandError("A sheet's cells are too small for vectors. Write .parquet instead.")

    def write(self, target: Path, output: Output, say: Say) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            options = {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}
            workbook = xlsxwriter.Workbook(target, options)
            sheet = _Sheet(workbook, output.names, answer_column=len(output.table.columns))
            for row, cells in enumerate(output.rows(), start=1):
                for column, value in enumerate(cells):
                    sheet.write(row, column, value)
            try:
                workbook.close()
            except FileCreateError as error:
                raise error.args[0] from None  # the OSError that it wraps
        if sheet.cells_cut:
            say(f"Cells that were cut to Excel's {MAX_CHARACTERS:,} characters: {sheet.cells_cut}.")


class _Sheet:
    def __init__(self, workbook: Any, names: Sequence[str], answer_column: int) -> None:
        self.cells_cut = 0
        self._sheet = workbook.add_worksheet("Results")
        self._format = cache(lambda code: workbook.add_format({"num_format": code}))
        self._sheet.freeze_panes(1, 0)
        for column in range(len(names)):
            width = ANSWER_WIDTH if column == answer_column else COLUMN_WIDTH
            self._sheet.set_column(column, column, width)
        self._sheet.set_row(0, None, workbook.add_format({"bold": True}))
        for column, name in enumerate(names):
            self.write(0, column, name)

    def write(self, row: int, column: int, value: Any) -> None:
        if isinstance(value, Formatted):
            self._sheet.write(row, column, value.value, self._format(value.number_format))
        elif isinstance(value, bool):
            self._sheet.write_boolean(row, column, value)
        elif _fits_a_number(value):
            is_long = isinstance(value, int) and abs(value) >= 10**11  # or it would show as 1E+11
            self._sheet.write_number(row, column, value, self._format("0") if is_long else None)
        elif code := _date_format(value):
            self._sheet.write_datetime(row, column, value, self._format(code))
        elif text := as_text(value):
            self.cells_cut += len(text) > MAX_CHARACTERS
            self._sheet.write_string(row, column, text[:MAX_CHARACTERS])


def _fits_a_number(value: Any) -> bool:
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= MAX_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _date_format(value: Any) -> str | None:
    """Excel has no time zones, and no years before 1900."""
    if getattr(value, "tzinfo", None) or getattr(value, "year", 1900) < 1900:
        return None
    match value:
        case datetime():
            return "yyyy-mm-dd hh:mm:ss"
        case date():
            return "yyyy-mm-dd"
        case time() | timedelta():
            return "[h]:mm:ss"
    return None

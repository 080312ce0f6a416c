"""A sheet of an Excel workbook. A formula gives the value that Excel last saved for it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as BadCompression

from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange

from radixq.bulk.cells import is_blank
from radixq.bulk.prompt import folded
from radixq.bulk.readers.grid import SAMPLE_ROWS, Grid, Header, find_header
from radixq.bulk.readers.number_formats import shown
from radixq.bulk.readers.table import Say, SteadyFile
from radixq.bulk.readers.workbook import Workbook
from radixq_shared.errors import CommandError, first_line
from radixq_shared.terminal import printable

_DAMAGE = (BadZipFile, BadCompression, LookupError, SyntaxError, TypeError, ValueError)


@contextmanager
def open_sheet(
    path: Path, name: str | None, wanted: Sequence[str], header_row: int | None, say: Say
) -> Iterator[Grid]:
    file = SteadyFile(path)
    # The warnings are about parts that openpyxl would lose if it saved the workbook.
    warnings.filterwarnings("ignore", module="openpyxl")
    with _reading(path):
        workbook = Workbook(path)
    with closing(workbook):
        with _reading(path):
            workbook.read()
        sheets: dict[str, Any] = {sheet.title: sheet for sheet in workbook.wb.worksheets}
        headers = {}
        for title in _titles(sheets, name):
            width = sheets[title].max_column or 0
            sample = list(
                islice(_records(path, workbook, sheets[title]), header_row or SAMPLE_ROWS)
            )
            if header := find_header(sample, wanted, header_row):
                unnamed = [""] * (max(width, *map(len, sample)) - len(header.names))
                headers[title] = header._replace(names=header.names + unnamed)
        title = _choose(path, headers)
        if len(headers) > 1:
            say(f"Reading the sheet `{title}`.")
        sheet, header = sheets[title], headers[title]
        with _reading(path):
            merged, unsaved = workbook.survey(sheet)
        if unsaved:
            say(
                f"Formulas with no saved value, as in {unsaved}, are read as empty. "
                "To calculate them, open the workbook in Excel and save it."
            )
        merged = [cells for cells in merged if cells.min_row > header.number]
        yield Grid(
            lambda: file.read(_filled_down(_records(path, workbook, sheet), merged)), header, say
        )


def _titles(sheets: dict[str, Any], name: str | None) -> list[str]:
    if name is None:
        return [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    if titles := [title for title in sheets if folded(title) == folded(name)]:
        return titles
    raise CommandError(printable(f"There is no sheet `{name}`, only {', '.join(sheets)}."))


def _choose(path: Path, headers: dict[str, Header]) -> str:
    if not headers:
        raise CommandError(f"{path} has no table there.")
    most = max(header.matches for header in headers.values())
    best = [title for title, header in headers.items() if header.matches == most]
    if len(best) > 1:
        problem = "Several sheets have" if most else "No sheet has"
        raise CommandError(
            printable(f"{problem} the prompt's columns. Give --sheet one of: {', '.join(best)}.")
        )
    return best[0]


def _records(path: Path, workbook: Workbook, sheet: Any) -> Iterator[list[Any]]:
    with _reading(path):
        for cells in workbook.rows(sheet):
            yield [cell and _value(cell) for cell in cells]


def _filled_down(records: Iterator[list[Any]], merged: list[CellRange]) -> Iterator[list[Any]]:
    """A merged cell's value belongs to each row that it spans, unless that row is empty."""
    starting = defaultdict(list)
    for each in merged:
        starting[each.min_row].append(each)
    spans: dict[int, tuple[int, Any]] = {}  # for a column, the last row and the value
    for number, cells in enumerate(records, start=1):
        spans = {column: span for column, span in spans.items() if span[0] >= number}
        if spans and not all(map(is_blank, cells)):
            cells += [None] * (max(spans) + 1 - len(cells))
            for column, (_, value) in spans.items():
                cells[column] = value
        for each in starting.get(number, ()):
            if each.min_col <= len(cells):
                spans[each.min_col - 1] = each.max_row, cells[each.min_col - 1]
        yield cells


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value) if "_x" in value else value
    return value if value is None or isinstance(value, bool) else shown(value, cell.number_format)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise CommandError(
            f"{path} is damaged, has a password, or is not an .xlsx workbook: {first_line(error)}."
        ) from error

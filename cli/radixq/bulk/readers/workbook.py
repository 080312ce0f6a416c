"""openpyxl's parser, driven so that memory does not grow with a sheet.

Even in its read-only mode, openpyxl keeps every text of the workbook and a remnant of every row.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

_MAIN = f"{{{SHEET_MAIN_NS}}}"


class Survey(NamedTuple):
    merged_down: list[CellRange]  # the merged cells that span several rows
    unsaved_formula: str | None  # the first cell that has a formula and no value


class Workbook(ExcelReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True, data_only=True, keep_links=False)
        self._strings = _Strings()

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):  # type: ignore[no-untyped-call]
            with self.archive.open(part.PartName.lstrip("/")) as source:
                self._strings.load(source)

    def rows(self, sheet: Any) -> Iterator[list[ReadOnlyCell | None]]:
        """Every row from the first, whatever size the sheet claims to have."""
        book, last = sheet.parent, 0
        with sheet._get_source() as source:
            dates = book.epoch, book._date_formats, book._timedelta_formats
            parser = WorkSheetParser(source, self._strings, True, *dates)
            for element in _elements(source, "row"):
                number, found = parser.parse_row(element)
                parser.row_dimensions.clear()
                yield from ([] for _ in range(last + 1, number))
                cells = {cell["column"]: ReadOnlyCell(sheet, **cell) for cell in found}
                yield [cells.get(column) for column in range(1, max(cells, default=0) + 1)]
                last = number

    def survey(self, sheet: Any) -> Survey:
        """It takes a pass of its own, because a sheet lists its merged cells after its rows."""
        merged_down, unsaved = [], None
        with sheet._get_source() as source:
            for element in _elements(source, "row", "mergeCell"):
                if ":" in (reference := element.get("ref", "")):
                    if (merged := CellRange(reference)).size["rows"] > 1:
                        merged_down.append(merged)
                elif not unsaved:
                    unsaved = next((cell.get("r") for cell in element if _is_unsaved(cell)), None)
        return Survey(merged_down, unsaved)

    def close(self) -> None:
        self.archive.close()
        self._strings.close()


class _Strings:
    """The table of texts that cells refer to, in a temporary database."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE strings (id INTEGER PRIMARY KEY, text TEXT)")

    def load(self, source: IO[bytes]) -> None:
        texts = map(_text, _elements(source, "si"))
        self._db.executemany("INSERT INTO strings VALUES (?, ?)", enumerate(texts))

    def __getitem__(self, id: int) -> str:
        return str(self._db.execute("SELECT text FROM strings WHERE id = ?", (id,)).fetchone()[0])

    def close(self) -> None:
        self._db.close()


def _text(item: Element) -> str:
    """Plain text, or the runs of formatted text, without any guide to pronunciation."""
    pieces = item.findall(f"{_MAIN}t") or item.findall(f"{_MAIN}r/{_MAIN}t")
    return "".join(piece.text or "" for piece in pieces)


def _is_unsaved(cell: Element) -> bool:
    """A formula that gave an empty text has the type `str`."""
    has_formula = cell.find(f"{_MAIN}f") is not None
    return has_formula and not cell.findtext(f"{_MAIN}v") and cell.get("t") != "str"


def _elements(source: IO[bytes], *names: str) -> Iterator[Any]:
    """Each is removed from its parent once it has been read."""
    tags, ancestors = {_MAIN + name for name in names}, []
    for event, element in iterparse(source, ("start", "end")):
        if event == "start":
            ancestors.append(element)
        elif ancestors.pop().tag in tags:
            yield element
            ancestors[-1].clear()

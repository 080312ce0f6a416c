"""CSV and its relatives. Every cell is text, so `007` stays `007`."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path

from radixq.bulk.readers.grid import SAMPLE_ROWS, Grid, Header, find_header
from radixq.bulk.readers.table import Say, SteadyFile, not_utf8
from radixq_shared.errors import CommandError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # in a table of one column, commas are text
MAX_CELL_CHARACTERS = 16 << 20


class _BrokenQuotes(CommandError):
    pass


def read_delimited(path: Path, wanted: Sequence[str], header_row: int | None, say: Say) -> Grid:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    file, headers = SteadyFile(path), dict[str, Header]()
    for separator in SEPARATORS:
        sample: list[list[str]] = []
        with suppress(_BrokenQuotes):  # as they may seem with the wrong separator
            sample.extend(islice(_records(path, separator), header_row or SAMPLE_ROWS))
        if header := find_header(sample, wanted, header_row):
            headers[separator] = header
    if not headers:
        list(islice(_records(path, SEPARATORS[0]), SAMPLE_ROWS))  # which may name the cause
        raise CommandError(f"{path} has no header{f' in row {header_row}' if header_row else ''}.")
    separator = max(headers, key=lambda each: _merit(headers[each]))
    header = headers[separator]
    names = next(islice(_records(path, separator), header.number - 1, None))
    is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    read = partial(_records, path, separator if len(names) > 1 else NO_SEPARATOR, is_spaced)
    if is_spaced:
        header = header._replace(names=next(islice(read(), header.number - 1, None)))
    if separator != "\t":
        return Grid(lambda: file.read(read()), header, say)
    say_once = cache(say)
    return Grid(lambda: file.read(_warning_of_lost_rows(read(), say_once)), header, say)


def _warning_of_lost_rows(records: Iterator[list[str]], say: Say) -> Iterator[list[str]]:
    """Many programs write TSV without quoting, so two stray quotes can enclose whole rows."""
    has_warned = False
    for number, cells in enumerate(records, start=1):
        if not has_warned and any("\t" in cell and "\n" in cell for cell in cells):
            has_warned = True
            say(
                f"Row {number} has a quoted cell with tabs and line breaks. If those are other "
                "rows, put each cell that starts with a quote in quotes, and double those inside."
            )
        yield cells


def _merit(header: Header) -> tuple[int, ...]:
    """The right separator finds the wanted names, and splits both the header and most rows."""
    return (
        header.matches,
        min(len(header.names), header.usual_width),
        -header.number,
        len(header.names),
    )


def _records(path: Path, separator: str, is_spaced: bool = False) -> Iterator[list[str]]:
    line, first = "", 1

    def lines() -> Iterator[str]:
        nonlocal line
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line in file:  # noqa: UP028
                yield line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=is_spaced, strict=True)
    while True:
        try:
            yield next(reader)
        except StopIteration:
            return
        except UnicodeDecodeError as error:
            raise not_utf8(path, error) from None
        except csv.Error as error:
            if reader.line_num > first:  # then nobody can say where its row ends
                raise _BrokenQuotes(
                    f"Line {first} of {path} opens a quote that is not closed at a cell's end "
                    f"({error}). Put the whole cell in quotes, and double the quotes inside it."
                ) from None
            yield line.rstrip("\r\n").split(separator)  # the quotes are text: "Best" film ever
        first = reader.line_num + 1

"""Choosing a reader by the input's name."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from radixq.bulk.extras import require_pyarrow
from radixq.bulk.options import TableOptions
from radixq.bulk.readers.delimited import read_delimited
from radixq.bulk.readers.folder import Folder
from radixq.bulk.readers.json_lines import JsonTable
from radixq.bulk.readers.table import Say, Table
from radixq_shared.errors import CommandError


@contextmanager
def open_table(
    path: Path, options: TableOptions, wanted: Sequence[str], output: Path, say: Say
) -> Iterator[Table]:
    """`wanted` are the names in the prompt, which show where the header is."""
    if path.is_dir():
        options.refuse("sheet", "header_row", "image_column", because="the input is a folder")
        with closing(Folder(path, options.include, output)) as folder:
            yield folder
        return
    options.refuse("include", because="the input is not a folder")
    if not path.stat().st_size:
        raise CommandError(f"{path} is empty.")
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            from radixq.bulk.readers.excel import open_sheet

            with open_sheet(path, options.sheet, wanted, options.header_row, say) as sheet:
                yield sheet
        case ".csv" | ".tsv" | ".tab" | ".txt":
            options.refuse("sheet", because="the input is not a workbook")
            yield read_delimited(path, wanted, options.header_row, say)
        case ".parquet" | ".pq":
            options.refuse("sheet", "header_row", because="the input is Parquet")
            require_pyarrow()
            from radixq.bulk.readers.parquet import ParquetTable

            yield ParquetTable(path, say)
        case ".jsonl" | ".ndjson" | ".json":
            options.refuse("sheet", "header_row", because="the input is JSON Lines")
            yield JsonTable(path)
        case _:
            raise CommandError(
                f"{path} is not a table that radixq reads. Save it as .xlsx, "
                ".csv, .parquet or .jsonl. For pictures and documents, give their folder."
            )

"""Choosing a writer by the output's name."""

from pathlib import Path

from radixq.bulk.extras import require_pyarrow
from radixq.bulk.writers.delimited import DelimitedWriter
from radixq.bulk.writers.json_lines import JsonLinesWriter
from radixq.bulk.writers.output import Writer
from radixq_shared.errors import CommandError


def writer_for(path: Path) -> Writer:
    match path.suffix.lower():
        case ".csv":
            return DelimitedWriter(",")
        case ".tsv":
            return DelimitedWriter("\t")
        case ".jsonl" | ".ndjson":
            return JsonLinesWriter()
        case ".xlsx":
            from radixq.bulk.writers.excel import ExcelWriter

            return ExcelWriter()
        case ".parquet":
            require_pyarrow()
            from radixq.bulk.writers.parquet import ParquetWriter

            return ParquetWriter()
    raise CommandError("--output must end with .csv, .tsv, .xlsx, .parquet or .jsonl.")

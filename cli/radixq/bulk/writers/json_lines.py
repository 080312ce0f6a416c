"""JSON Lines, with an object for each row."""

from pathlib import Path

from radixq.bulk.cells import as_json, plain
from radixq.bulk.readers.table import Say
from radixq.bulk.writers.output import Output, Writer
from radixq_gateway.translation.line_breaks import escape_line_breaks


class JsonLinesWriter(Writer):
    def write(self, target: Path, output: Output, say: Say) -> None:
        names = output.names
        with target.open("wb") as file:
            for cells in output.rows():
                line = as_json(dict(zip(names, map(plain, cells), strict=True)))
                file.write(escape_line_breaks(line) + b"\n")

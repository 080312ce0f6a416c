"""Work that is a prompt and a table: each row becomes a request, and each result new cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import msgspec

from radixq.api_client import ApiClient
from radixq.bulk.attachments import Attachments
from radixq.bulk.cells import is_blank
from radixq.bulk.flag_values import json_flag, text_flag
from radixq.bulk.model_tasks import ModelTask, choose_task
from radixq.bulk.options import RunOptions, TableOptions
from radixq.bulk.progress import Display
from radixq.bulk.prompt import Template, find_column
from radixq.bulk.readers.formats import open_table
from radixq.bulk.readers.table import Table
from radixq.bulk.schema import Schema
from radixq.bulk.work import COMPLETED, BadRow, Result, Results, Row
from radixq.bulk.writers.formats import writer_for
from radixq.bulk.writers.output import Output, Writer
from radixq.tables import distinct
from radixq_shared.errors import CommandError


class TableWork:
    keeps_answers = True

    def __init__(
        self, table: Table, named: list[int], task: ModelTask, writer: Writer, display: Display
    ) -> None:
        """`named` are the columns that a request is made from."""
        self.noun = table.noun
        self.endpoint = task.endpoint
        self.settings = msgspec.json.encode(task.settings, order="sorted")
        self._table = table
        self._named = named
        self._task = task
        self._writer = writer
        self._display = display
        names = distinct([*table.columns, *(column.name for column in task.columns)])
        self._added = []
        for column, name in zip(task.columns, names[len(table.columns) :], strict=True):
            self._added.append(column._replace(name=name))
            if name != column.name:
                display.say(f"`{column.name}` is taken, so that new column is named `{name}`.")

    @classmethod
    @contextmanager
    def open(
        cls, path: Path, options: TableOptions, run: RunOptions, api: ApiClient, display: Display
    ) -> Iterator[Self]:
        """Every mistake in the flags is found here, before anything is sent."""
        writer = writer_for(run.output)
        prompt = Template(text_flag("prompt", options.prompt, options.prompt_file))
        system = Template(text_flag("system", options.system, options.system_file))
        schema = Schema(json_flag("schema", options.schema)) if options.schema else None
        image_columns = options.image_column or []
        wanted = [*prompt.names, *system.names, *image_columns]
        with open_table(path, options, wanted, run.output, display.say) as table:
            prompt.bind(table.columns)
            system.bind(table.columns)
            pictures = [find_column(name, table.columns) for name in image_columns]
            named = [*prompt.columns, *system.columns, *pictures]
            if not (named or path.is_dir()):
                raise CommandError(
                    "--prompt must name a column in braces, as in "
                    f"--prompt 'Summarise: {{{table.columns[-1]}}}'."
                )
            attachments = Attachments(table, pictures, path, options.detail)
            task = choose_task(api, options, prompt, system, attachments, schema)
            yield cls(table, named, task, writer, display)

    def rows(self) -> Iterator[Row]:
        return self._table.rows()

    def place(self, number: int) -> str:
        return self._table.place(number)

    def question(self, row: Row) -> bytes:
        if row.problem:
            raise BadRow(row.problem)
        if self._named and all(is_blank(row.cells[column]) for column in self._named):
            names = dict.fromkeys(f"`{self._table.columns[column]}`" for column in self._named)
            raise BadRow(f"The row has nothing in {' or '.join(names)}.")
        return msgspec.json.encode(self._task.question(row))

    def line(self, row: Row, question: bytes) -> bytes:
        """The body joins two JSON objects, so that a picture is encoded only once."""
        envelope = b'{"custom_id":"row-%d","method":"POST","url":"%b","body":%b,%b}'
        return envelope % (row.number, self.endpoint.encode(), self.settings[:-1], question[1:])

    def result(self, line: bytes, reported: Result, body: Any) -> Result:
        return self._task.result(body) if reported.ending == COMPLETED else reported

    def check_size(self, count: int) -> None:
        self._writer.check(self._added, count)

    def write(self, target: Path, count: int, results: Results) -> None:
        output = Output(self._table, count, self._added, lambda: map(self._task.cells, results()))
        self._writer.write(target, output, self._display.say)

"""`radixq batch`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer

from radixq.bulk.options import Detail, RunOptions, TableOptions
from radixq_shared.errors import CommandError


def _table_flag(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Tables and folders", **options)


def batch(
    file: Annotated[
        Path,
        typer.Argument(
            help="A table (CSV, TSV, Excel, Parquet or JSON Lines), a folder, "
            "or requests in OpenAI's batch format."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            envvar="RADIXQ_OUTPUT",
            help="The file for the results: .csv, .tsv, .xlsx, .parquet or .jsonl.",
        ),
    ],
    limit: Annotated[int | None, typer.Option(min=1, help="Run only the first rows.")] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run only the rows that failed.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Forget earlier answers, and run every row again.")
    ] = False,
    url: Annotated[
        str, typer.Option(envvar="RADIXQ_URL", help="The gateway's URL.")
    ] = "http://127.0.0.1:8000",
    api_key: Annotated[
        str | None, typer.Option(envvar="RADIXQ_API_KEY", help="The API key, if one is needed.")
    ] = None,
    prompt: Annotated[
        str | None, _table_flag("What to ask about each row. {name} stands for a column.")
    ] = None,
    prompt_file: Annotated[Path | None, _table_flag("A file that holds the prompt.")] = None,
    system: Annotated[str | None, _table_flag("A system prompt, which may name columns.")] = None,
    system_file: Annotated[Path | None, _table_flag("A file that holds the system prompt.")] = None,
    schema: Annotated[
        str | None,
        _table_flag("A JSON schema for the answers, or its file. Each field becomes a column."),
    ] = None,
    model: Annotated[
        str | None, _table_flag("The model. Default: the server's only model.")
    ] = None,
    max_tokens: Annotated[int | None, _table_flag("The most tokens in an answer.", min=1)] = None,
    temperature: Annotated[float | None, _table_flag("The sampling temperature.", min=0)] = None,
    extra_body: Annotated[
        str | None, _table_flag("A JSON object of other fields for each request, or its file.")
    ] = None,
    image_column: Annotated[
        list[str] | None,
        _table_flag("A column of pictures or PDFs: paths, URLs or bytes. Repeatable."),
    ] = None,
    detail: Annotated[
        Detail | None, _table_flag("How closely to look at pictures and pages.")
    ] = None,
    sheet: Annotated[
        str | None, _table_flag("A workbook's sheet. Default: the sheet with the prompt's columns.")
    ] = None,
    header_row: Annotated[
        int | None,
        _table_flag("The header's row, from 1. Default: the row with the prompt's columns.", min=1),
    ] = None,
    include: Annotated[
        list[str] | None,
        _table_flag("Take only a folder's files that match, such as '*.jpg'. Repeatable."),
    ] = None,
) -> None:
    """Run a prompt on each row of a table or each file of a folder, or run a file of requests.

    The results are saved in the input's order. After an interruption, the same command picks the
    run up.
    """
    from radixq.api_client import ApiClient
    from radixq.bulk.progress import Display
    from radixq.bulk.request_file import RequestFile, is_request_file
    from radixq.bulk.run import run
    from radixq.bulk.table_work import TableWork

    asked = TableOptions(
        prompt=prompt,
        prompt_file=prompt_file,
        system=system,
        system_file=system_file,
        schema=schema,
        model=model,
        max_tokens=max_tokens,
        temperature=temperature,
        extra_body=extra_body,
        image_column=image_column or None,
        detail=detail,
        sheet=sheet,
        header_row=header_row,
        include=include or None,
    )
    options = RunOptions(output, limit, retry_failed, fresh)
    try:
        options.check(file)
        with ExitStack() as stack:
            api = stack.enter_context(closing(ApiClient(url, api_key)))
            display = stack.enter_context(closing(Display()))
            if is_request_file(file, asked):
                run(RequestFile(file, asked, output), options, api, display)
            else:
                work = stack.enter_context(TableWork.open(file, asked, options, api, display))
                run(work, options, api, display)
    except OSError as error:
        raise CommandError(f"{error.filename or output}: {error.strerror or error}.") from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted. Run the same command to pick the run up.") from None

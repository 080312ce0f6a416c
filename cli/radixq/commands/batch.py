"""`radixq batch`."""

from pathlib import Path
from typing import Annotated

import typer


def batch(
    file: Annotated[Path, typer.Argument(help="Requests in OpenAI's batch format, one per line.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", envvar="RADIXQ_OUTPUT", help="The file for the results."),
    ],
    url: Annotated[
        str, typer.Option(envvar="RADIXQ_URL", help="The gateway's URL.")
    ] = "http://127.0.0.1:8000",
    api_key: Annotated[
        str | None, typer.Option(envvar="RADIXQ_API_KEY", help="The API key, if one is needed.")
    ] = None,
) -> None:
    """Run a file of requests, and save a result for each in the same order.

    After an interruption, the same command picks up the same batch.
    """
    from radixq.commands.batch_run import run_batch

    run_batch(file, output, url, api_key)

"""`radixq status`. It needs only the database."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from radixq.databases import opened
from radixq.flags import with_flags
from radixq_shared.settings import Backends


class StatusFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


@with_flags
def status(
    backends: Backends,
    minutes: Annotated[
        int,
        typer.Option(min=1, max=1440, envvar="RADIXQ_MINUTES", help="Minutes of activity to show."),
    ] = 5,
    format: Annotated[
        StatusFormat, typer.Option(envvar="RADIXQ_FORMAT", help="The output format.")
    ] = StatusFormat.TABLE,
) -> None:
    """Show the fleet's health, queues, workers, recent activity, batches and today's usage."""
    import msgspec

    from radixq.commands.status_report import read_report
    from radixq.commands.status_view import print_report

    with opened(backends) as database, database.reading() as connection:
        report = read_report(connection, minutes)
    if format == StatusFormat.JSON:
        print(json.dumps(msgspec.to_builtins(report), indent=2))
    else:
        print_report(report)

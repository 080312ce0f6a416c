"""`radixq sql`."""

from typing import Annotated

import typer

from radixq.databases import opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.settings import Backends


@with_flags
def sql(
    query: Annotated[str, typer.Argument(help="One SQL statement.")],
    backends: Backends,
    format: FormatOption = Format.TABLE,
    timeout: Annotated[
        float,
        typer.Option(
            min=0.001, max=86_400, envvar="RADIXQ_TIMEOUT", help="Seconds that the query may take."
        ),
    ] = 30,
) -> None:
    """Run a read-only query."""
    from radixq_shared.store.reports import read_only

    with opened(backends) as database:
        print_rows(*read_only.query(database, query, timeout), format)

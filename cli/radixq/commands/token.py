"""`radixq token`."""

from typing import Annotated

import typer

from radixq.databases import changing
from radixq.flags import with_flags
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends


@with_flags
def token(
    backends: Backends,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace the token first, on every gateway.")
    ] = False,
) -> None:
    """Print the admin token, which lists history and opens the console while no key exists."""
    from radixq_shared.store import audit
    from radixq_shared.store.tenants import admin_token

    with changing(backends) as (connection, actor):
        if rotate:
            admin_token.rotate(connection)
            audit.record(connection, actor, "token.rotate", "(admin token)")
        if not (secret := admin_token.read(connection)):
            raise CommandError(
                "The admin token stopped working when the first key was created. "
                "Use an admin key: `radixq keys create NAME --admin`."
            )
    print(secret)

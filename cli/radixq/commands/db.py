"""`radixq db`."""

from contextlib import closing

import typer

from radixq.flags import with_flags
from radixq_shared.settings import Backends

app = typer.Typer(help="Manage the database.", no_args_is_help=True)


@app.command()
@with_flags
def upgrade(backends: Backends) -> None:
    """Create the schema, or bring it up to date."""
    import radixq_migrations
    from radixq_shared.store import Database

    with closing(Database(backends.database_url)) as database:
        print(f"{database} is at revision {radixq_migrations.upgrade(database)}.")

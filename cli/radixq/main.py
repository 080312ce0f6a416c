"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import sys
from contextlib import closing
from typing import Annotated

import typer

from radixq.flags import with_flags
from radixq.tables import Format, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends, GatewaySettings, WorkerSettings

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

Model = Annotated[
    str, typer.Argument(help="A Hugging Face name or a folder.", envvar="RADIXQ_MODEL")
]

app = typer.Typer(
    help="An OpenAI-compatible server for language and vision models, built on a durable queue.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
db = typer.Typer(help="Manage the database.", no_args_is_help=True)
app.add_typer(db, name="db")


@app.command()
@with_flags
def serve(
    *,
    model: Model = DEFAULT_MODEL,
    gateway: GatewaySettings,
    worker: WorkerSettings,
    backends: Backends,
) -> None:
    """Run a gateway and one worker. It needs no other server, and migrates its own database."""
    from radixq import process, roles

    process.run(roles.serve(model, gateway, worker, backends))


@app.command()
@with_flags
def gateway(settings: GatewaySettings, backends: Backends) -> None:
    """Run only the HTTP side, for workers on the same broker and database."""
    from radixq import process, roles

    process.run(roles.gateway(settings, backends))


@app.command()
@with_flags
def worker(model: Model, settings: WorkerSettings, backends: Backends) -> None:
    """Run one worker. To add capacity, start another."""
    from radixq import process, roles

    process.run(roles.worker(model, settings, backends))


@db.command()
@with_flags
def upgrade(backends: Backends) -> None:
    """Create the schema, or bring it up to date."""
    import radixq_migrations
    from radixq_shared.store import Database

    with closing(Database(backends.database_url)) as database:
        print(f"{database} is at revision {radixq_migrations.upgrade(database)}.")


@app.command()
@with_flags
def sql(
    query: Annotated[str, typer.Argument(help="For example: SELECT * FROM request_log")],
    backends: Backends,
    format: Annotated[Format, typer.Option(envvar="RADIXQ_FORMAT")] = Format.TABLE,
) -> None:
    """Run a read-only query."""
    import radixq_migrations
    from radixq_shared.store import Database, read_only

    with closing(Database(backends.database_url)) as database:
        radixq_migrations.require_current(database)
        print_rows(*read_only.query(database, query), format)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for package in ("radixq", "radixq_gateway", "radixq_shared", "radixq_worker"):
        logging.getLogger(package).setLevel(logging.INFO)
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # the broker reports failures in one line
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # as measured; its default is changing
    try:
        app(prog_name="radixq")
    except CommandError as error:
        sys.exit(f"radixq: {error}")

"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from contextlib import closing
from typing import Annotated

import typer

from radixq.commands import batch, jobs, keys, status, token
from radixq.databases import opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import (
    Backends,
    GatewaySettings,
    LogSettings,
    MetricsSettings,
    RequestLimits,
    TaskSettings,
    WorkerSettings,
)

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
app.add_typer(keys.app, name="keys")
app.add_typer(jobs.app, name="jobs")
app.command()(batch.batch)
app.command()(status.status)
app.command()(token.token)


@app.command()
@with_flags
def serve(
    *,
    model: Model = DEFAULT_MODEL,
    gateway: GatewaySettings,
    worker: WorkerSettings,
    limits: RequestLimits,
    tasks: TaskSettings,
    backends: Backends,
    logs: LogSettings,
) -> None:
    """Run a gateway, one worker and the background tasks. It needs no other server."""
    from radixq import process, roles

    process.run(roles.serve(model, gateway, worker, limits, tasks, backends, logs), logs)


@app.command()
@with_flags
def gateway(
    settings: GatewaySettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> None:
    """Run only the HTTP side, for workers on the same broker and database."""
    from radixq import process, roles

    process.run(roles.gateway(settings, limits, backends, logs), logs)


@app.command()
@with_flags
def worker(
    model: Model,
    settings: WorkerSettings,
    metrics: MetricsSettings,
    backends: Backends,
    logs: LogSettings,
) -> None:
    """Run one worker. To add capacity, start another."""
    from radixq import process, roles

    process.run(roles.worker(model, settings, metrics, backends, logs), logs)


@app.command()
@with_flags
def tasks(
    settings: TaskSettings, limits: RequestLimits, backends: Backends, logs: LogSettings
) -> None:
    """Run a fleet's background work on Celery: batches, webhooks and retention."""
    from radixq import process, roles

    process.run(roles.tasks(settings, limits, backends), logs)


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
    format: FormatOption = Format.TABLE,
    timeout: Annotated[
        float,
        typer.Option(
            min=0.001, max=86_400, envvar="RADIXQ_TIMEOUT", help="Seconds that it may take."
        ),
    ] = 30,
) -> None:
    """Run a read-only query."""
    from radixq_shared.store.reports import read_only

    with opened(backends) as database:
        print_rows(*read_only.query(database, query, timeout), format)


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # as measured; its default is changing
    try:
        app(prog_name="radixq")
    except CommandError as error:
        sys.exit(f"radixq: {error}")

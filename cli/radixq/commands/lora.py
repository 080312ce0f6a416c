"""`radixq lora`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from radixq.databases import changing, opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError, RequestError
from radixq_shared.settings import Backends

app = typer.Typer(help="Change a running fleet's LoRA adapters.", no_args_is_help=True)

POLL_SECONDS = 0.25

Name = Annotated[str, typer.Argument(help="The model name that clients send for the adapter.")]


@app.command()
@with_flags
def add(
    name: Name,
    backends: Backends,
    path: Annotated[
        str | None,
        typer.Argument(
            help="A folder on every worker, or a Hugging Face name. NAME=PATH works too."
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The model that it adapts. Default: the only one."),
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for the workers to load it.")
    ] = 300,
) -> None:
    """Have a model's workers serve an adapter. To add a name again replaces its weights."""
    from radixq_shared.store.models import adapters

    if path is None:
        name, _, path = name.partition("=")
    if not path or name.startswith(("/", ".", "~")):
        raise CommandError("Give the adapter's name and then its path: radixq lora add NAME PATH.")
    if Path(path).exists():  # the workers have another working directory
        path = str(Path(path).absolute())
    with changing(backends) as (connection, actor):
        adapters.add(connection, actor, name, path, base)
    if wait:
        print(_outcome(backends, name, time.monotonic() + wait))


@app.command("list")
@with_flags
def list_adapters(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the adapters that have been added, and those that workers have from --lora."""
    from radixq_shared.store.models import adapters

    with opened(backends) as database, database.reading() as connection:
        found = [summary.model_dump() for summary in adapters.read_all(connection)]
    if format != Format.JSON:
        found = [each | {"digests": ",".join(each["digests"])} for each in found]
    print_rows([*adapters.AdapterSummary.model_fields], [[*e.values()] for e in found], format)


@app.command()
@with_flags
def remove(name: Name, backends: Backends) -> None:
    """Retire an adapter and unload it. Its running jobs finish, and its queued jobs fail."""
    from radixq_shared.store.models import adapters

    with changing(backends) as (connection, actor):
        adapters.remove(connection, actor, name)


def _outcome(backends: Backends, name: str, deadline: float) -> str:
    from radixq_shared.store.models import adapters

    with opened(backends) as database:
        while True:
            try:
                with database.reading() as connection:
                    found = adapters.find(connection, name)
            except RequestError as removed:
                raise CommandError(str(removed)) from None
            if found.status != "loading" or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
    if found.status == "failed":
        state = (
            f"{found.workers} of the {found.base_workers} workers serve {name}, and those that "
            "failed keep any weights that they had."
            if found.workers
            else "It is listed as failed until you add it again or remove it."
        )
        raise CommandError(f"A worker cannot load {name}. {found.error} {state}")
    if found.status == "cold":
        return f"{found.base} has no worker now. Each will load {name} as it starts."
    if found.status == "loading":
        raise CommandError(f"Workers are still loading {name}. `radixq lora list` follows them.")
    return f"{name} is on {found.workers} of the {found.base_workers} workers of {found.base}."

"""`radixq models`."""

import re
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from radixq.databases import changing, opened
from radixq.durations import parse_duration
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.model_settings import ModelSettings
from radixq_shared.settings import Backends

app = typer.Typer(help="Declare, price, split and retire models.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The model's name, as its workers serve it.")]
_SHARE = re.compile(r"(?P<model>.+?)\s*=\s*(?P<weight>[0-9]{1,6})%?,?")
_PRICE = "a price for a million tokens, such as 0.25, with up to six decimals"
_TIME = "a time from 1s to 365d"
_COUNT = "a whole number from 1"
_EXPECTED = {
    **dict.fromkeys(["input_price", "cached_price", "output_price"], _PRICE),
    "batch_discount": "a percentage from 0 to 100, such as 50%",
    "task": "generate, embed or classify",
    "cold_start_timeout": _TIME,
    "idle_time": _TIME,
    "min_workers": "a whole number from 0",
    "max_workers": _COUNT,
    "jobs_per_worker": _COUNT,
}


def _flag(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@app.command("set")
@with_flags
def set_model(
    name: Name,
    backends: Backends,
    input_price: Annotated[
        str | None, _flag("PRICE", "For a million prompt tokens. Default: 0.")
    ] = None,
    cached_price: Annotated[
        str | None, _flag("PRICE", "For a million cached prompt tokens. Default: --input-price.")
    ] = None,
    output_price: Annotated[
        str | None, _flag("PRICE", "For a million generated tokens. Default: 0.")
    ] = None,
    batch_discount: Annotated[
        str | None, _flag("PERCENT", "How much less a batch's lines cost. Default: 0%.")
    ] = None,
    task: Annotated[
        str | None, _flag("TASK", "The task to list until the model has had a worker.")
    ] = None,
    cold_start_timeout: Annotated[
        str | None, _flag("TIME", "How long a request waits for a worker. Default: 10m.")
    ] = None,
    idle_time: Annotated[
        str | None, _flag("TIME", "How long an unused model wants a worker. Default: 10m.")
    ] = None,
    min_workers: Annotated[
        str | None, _flag("N", "The fewest workers that it wants. Default: 0.")
    ] = None,
    max_workers: Annotated[
        str | None, _flag("N", "The most workers that it wants. Default: no limit.")
    ] = None,
    jobs_per_worker: Annotated[
        str | None, _flag("N", "The load for which it wants a worker. Default: 80% of its slots.")
    ] = None,
) -> None:
    """Declare a model, or change the settings that are given. `none` restores a default."""
    given = {field: text for field, text in locals().items() if field in _EXPECTED and text}
    from radixq_shared.store.models import changes

    settings = {field: _parse(field, text.strip()) for field, text in given.items()}
    with changing(backends, create=True) as (connection, actor):
        changes.declare(connection, actor, name, settings)


@app.command("list")
@with_flags
def list_models(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the declared models, and any others that have had a worker in the last week."""
    from radixq_shared.store.models import summaries

    with opened(backends) as database, database.reading() as connection:
        rows = [[*summary.model_dump().values()] for summary in summaries.read_all(connection)]
    print_rows([*summaries.ModelSummary.model_fields], rows, format)


@app.command()
@with_flags
def split(
    name: Annotated[str, typer.Argument(help="The name that clients send.")],
    shares: Annotated[
        list[str],
        typer.Argument(help="Such as `chat=90 chat-next=10`, or `none` to end the split."),
    ],
    backends: Backends,
) -> None:
    """Share a name's requests between models, by weight."""
    from radixq_shared.store.models import changes

    weights: dict[str, int] = {}
    for share in [] if shares == ["none"] else shares:
        if not (match := _SHARE.fullmatch(share.strip())):
            raise CommandError(f"{share!r} is not MODEL=WEIGHT with a whole number, as in chat=90.")
        if match["model"] in weights:
            raise CommandError(f"{match['model']!r} is given twice.")
        weights[match["model"]] = int(match["weight"])
    with changing(backends) as (connection, actor):
        changes.split(connection, actor, name, weights)


@app.command()
@with_flags
def retire(
    name: Name,
    backends: Backends,
    redirect: Annotated[
        str | None, _flag("MODEL", "Give its queued jobs and new requests to this model.")
    ] = None,
) -> None:
    """Take a model out of service. Without --redirect, its queued jobs and new requests fail."""
    from radixq_shared.store.models import changes

    with changing(backends) as (connection, actor):
        changes.retire(connection, actor, name, redirect)


@app.command()
@with_flags
def restore(name: Name, backends: Backends) -> None:
    """Put a retired model back in service."""
    from radixq_shared.store.models import changes

    with changing(backends) as (connection, actor):
        changes.restore(connection, actor, name)


@app.command()
@with_flags
def delete(name: Name, backends: Backends) -> None:
    """Forget a model's declaration, with its prices and any split or retirement."""
    from radixq_shared.store.models import changes

    with changing(backends) as (connection, actor):
        changes.delete(connection, actor, name)


def _parse(field: str, text: str) -> Any:
    if text.lower() == "none":
        return None
    flag = "--" + field.replace("_", "-")
    try:
        value: object = text.removeprefix("$").lower()
        if field == "batch_discount":
            value = text.removesuffix("%").strip()
        elif _EXPECTED[field] == _TIME:
            value = parse_duration(text).total_seconds()
        return getattr(ModelSettings.model_validate({field: value}), field)
    except (ValidationError, typer.BadParameter):
        example = ", such as 90s or 10m" if _EXPECTED[field] == _TIME else ""
        raise CommandError(f"{flag} takes {_EXPECTED[field]}{example}, not {text!r}.") from None

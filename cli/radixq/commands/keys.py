"""`radixq keys`.

A key's role, and a change to its limits, are never read from the environment. A variable that was
left set would apply to keys that it was not meant for.
"""

import re
import sys
from dataclasses import astuple, fields
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from radixq.databases import opened
from radixq.durations import parse_duration
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends, KeyLimits

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from radixq_shared.store.tenants.keys import Key

app = typer.Typer(help="Manage API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The key's name, as in the SQL views.")]
NewLimit = Annotated[str | None, typer.Option(metavar="N|none", help="The new limit, or none.")]
_NAME = re.compile(r"\w[\w.@+-]{0,99}")


@app.command()
@with_flags
def create(
    name: Name,
    limits: KeyLimits,
    backends: Backends,
    admin: Annotated[
        bool, typer.Option("--admin", help="Let the key see every key's requests.")
    ] = False,
    metrics: Annotated[
        bool, typer.Option("--metrics", help="Let the key read only /metrics.")
    ] = False,
) -> None:
    """Print a new key, which cannot be shown again. From then on, every request needs a key."""
    from radixq_shared.store.tenants import keys

    if not _NAME.fullmatch(name):
        raise CommandError("A key's name is up to 100 letters, digits and the signs _ . @ + -.")
    if admin and metrics:
        raise CommandError("Give --admin or --metrics, not both. An admin can read /metrics too.")
    with opened(backends, create=True) as database, database.writing() as connection:
        same_name = keys.read(connection, name)
        secret = keys.create(connection, name, admin, keys.Quota(**limits.model_dump()), metrics)
        names = {key.tenant: key.name for key in keys.read_all(connection)}
    if secret is None:
        raise CommandError(f"The key {name!r} exists. To replace it: radixq keys rotate {name}")
    _print_key(secret)
    if len(names) == 1:
        _print_notice(
            "This is the first key. Every request now needs one, and the admin token has ended."
        )
    if same_name:
        former = names[same_name.tenant]
        _print_notice(
            f"It has none of the data of the revoked key with this name, which is now {former}. "
            f"To give that key's owner the data back: radixq keys rotate {former}"
        )


@app.command()
@with_flags
def rotate(
    name: Name,
    backends: Backends,
    overlap: Annotated[
        timedelta | None,
        typer.Option(
            parser=parse_duration,
            metavar="TIME",
            help="How long the old key keeps working, such as 30m or 1h. Default: no overlap.",
        ),
    ] = None,
) -> None:
    """Replace a key, even a revoked one, and print the new key. Its data, role and limits stay."""
    from radixq_shared.store.tenants import keys

    with opened(backends) as database, database.writing() as connection:
        if _find(connection, name).revoked_at and overlap:
            raise CommandError(f"The old key {name!r} is revoked, so leave --overlap out.")
        secret = keys.rotate(connection, name, overlap or timedelta())
        ends_at = _find(connection, name).overlap_ends_at
    assert secret
    _print_key(secret)
    if ends_at:
        _print_notice(f"The old key works until {ends_at:%Y-%m-%d %H:%M:%S} UTC.")


@app.command("list")
@with_flags
def list_keys(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the keys, including revoked keys."""
    from radixq_shared.store.tenants import keys

    with opened(backends) as database, database.reading() as connection:
        found = keys.read_all(connection)
    limits = [field.name for field in fields(keys.Quota)]
    others = ["created_at", "revoked_at", "metrics_only", "overlap_ends_at"]
    rows = [
        (key.name, key.admin, *astuple(key.quota), *(getattr(key, column) for column in others))
        for key in found
    ]
    print_rows(["name", "admin", *limits, *others], rows, format)


@app.command()
@with_flags
def limit(
    name: Name,
    backends: Backends,
    requests_per_minute: NewLimit = None,
    tokens_per_minute: NewLimit = None,
    max_in_flight: NewLimit = None,
) -> None:
    """Change the limits that are given, and leave the others. `none` lifts a limit."""
    from radixq_shared.store.tenants import tenants

    given = {
        "requests_per_minute": requests_per_minute,
        "tokens_per_minute": tokens_per_minute,
        "max_in_flight": max_in_flight,
    }
    limits = {field: _parse_limit(field, text) for field, text in given.items() if text is not None}
    if not limits:
        raise CommandError(
            "Give --requests-per-minute, --tokens-per-minute or --max-in-flight, "
            "with a number, or with `none` to lift that limit."
        )
    with opened(backends) as database, database.writing() as connection:
        tenants.change_limits(connection, _find(connection, name).tenant, limits)


@app.command()
@with_flags
def revoke(name: Name, backends: Backends) -> None:
    """Make every gateway refuse a key, within about a second."""
    from radixq_shared.store.tenants import keys

    with opened(backends) as database, database.writing() as connection:
        if not keys.revoke(connection, name):
            raise CommandError(f"There is no valid key {name!r}.")


def _find(connection: "Connection", name: str) -> "Key":
    from radixq_shared.store.tenants import keys

    if key := keys.read(connection, name):
        return key
    raise CommandError(f"There is no key {name!r}.")


def _parse_limit(field: str, text: str) -> int | None:
    if text.strip().lower() in ("none", "unlimited"):
        return None
    try:
        return int(getattr(KeyLimits.model_validate({field: text}), field))
    except ValueError:
        flag = "--" + field.replace("_", "-")
        raise CommandError(f"{flag} takes a whole number from 1, or `none` to lift it.") from None


def _print_key(secret: str) -> None:
    print(secret)
    _print_notice("Keep this key now: only its hash is stored.")


def _print_notice(message: str) -> None:
    """Standard output has the key alone, so that a script can capture it."""
    print(message, file=sys.stderr)

"""`radixq keys`.

A key's role, and a change to its limits, are never read from the environment. A variable that was
left set would apply to keys that it was not meant for.
"""

import re
import sys
from contextlib import suppress
from dataclasses import astuple, fields
from datetime import timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ByteSize, TypeAdapter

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
_STORED_HELP = "How much content the key may store, such as 500MB or 10GiB."
_NAME = re.compile(r"\w[\w.@+-]{0,99}")
# pydantic alone would read 1,5GB as one byte.
_SIZE = re.compile(r"\d*\.?\d+\s*([kmgtp]i?)?b?", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"\d{1,3}([,_]\d{3})+")  # as in a refusal's message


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
    max_stored_bytes: Annotated[str, typer.Option(metavar="SIZE|none", help=_STORED_HELP)] = "none",
) -> None:
    """Print a new key, which cannot be shown again. From then on, every request needs a key."""
    from radixq_shared.store.tenants import keys, tenants

    storage_limit = {"max_stored_bytes": _parse_size(max_stored_bytes)}
    if not _NAME.fullmatch(name):
        raise CommandError("A key's name is up to 100 letters, digits and the signs _ . @ + -.")
    if admin and metrics:
        raise CommandError("Give --admin or --metrics, not both. An admin can read /metrics too.")
    with opened(backends, create=True) as database, database.writing() as connection:
        same_name = keys.read(connection, name)
        secret = keys.create(connection, name, admin, keys.Quota(**limits.model_dump()), metrics)
        if secret:
            tenants.change_limits(connection, _find(connection, name).tenant, storage_limit)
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
    """List the keys, including revoked keys. `stored_bytes` is shown for those with a limit."""
    from radixq_shared.store.tenants import keys, storage

    with opened(backends) as database, database.reading() as connection:
        found = keys.read_all(connection)
        stored = {k.name: storage.measure(connection, k.name) for k in found if k.max_stored_bytes}
    limits = [field.name for field in fields(keys.Quota)]
    others = ["created_at", "revoked_at", "metrics_only", "overlap_ends_at", "max_stored_bytes"]
    rows = [
        (key.name, key.admin, *astuple(key.quota), *attrgetter(*others)(key), stored.get(key.name))
        for key in found
    ]
    print_rows(["name", "admin", *limits, *others, "stored_bytes"], rows, format)


@app.command()
@with_flags
def limit(
    name: Name,
    backends: Backends,
    requests_per_minute: NewLimit = None,
    tokens_per_minute: NewLimit = None,
    max_in_flight: NewLimit = None,
    max_stored_bytes: Annotated[
        str | None, typer.Option(metavar="SIZE|none", help=_STORED_HELP)
    ] = None,
) -> None:
    """Change the limits that are given, and leave the others. `none` lifts a limit."""
    from radixq_shared.store.tenants import tenants

    given = {
        "requests_per_minute": requests_per_minute,
        "tokens_per_minute": tokens_per_minute,
        "max_in_flight": max_in_flight,
    }
    limits = {field: _parse_limit(field, text) for field, text in given.items() if text is not None}
    if max_stored_bytes is not None:
        limits["max_stored_bytes"] = _parse_size(max_stored_bytes)
    if not limits:
        raise CommandError(
            "Give --requests-per-minute, --tokens-per-minute, --max-in-flight or "
            "--max-stored-bytes, with a number, or with `none` to lift that limit."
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
    if _is_none(text):
        return None
    try:
        return int(getattr(KeyLimits.model_validate({field: text}), field))
    except ValueError:
        flag = "--" + field.replace("_", "-")
        raise CommandError(f"{flag} takes a whole number from 1, or `none` to lift it.") from None


def _parse_size(text: str) -> int | None:
    if _is_none(text):
        return None
    if _GROUPED_DIGITS.fullmatch(size := text.strip()):
        size = re.sub("[,_]", "", size)
    if _SIZE.fullmatch(size):
        with suppress(ValueError):
            unit = "b" if size[-1].lower() in "kmgtpi" else ""
            if 1 <= (limit := TypeAdapter(ByteSize).validate_python(size + unit)) < 2**63:
                return int(limit)
    raise CommandError("--max-stored-bytes takes a size such as 500MB or 10GiB, or `none`.")


def _is_none(text: str) -> bool:
    return text.strip().lower() in ("none", "unlimited")


def _print_key(secret: str) -> None:
    print(secret)
    _print_notice("Keep this key now: only its hash is stored.")


def _print_notice(message: str) -> None:
    """Standard output has the key alone, so that a script can capture it."""
    print(message, file=sys.stderr)

"""`radixq keys`.

A key's role, team and expiry are never read from the environment. A variable that was left set
would apply to keys that it was not meant for.
"""

import sys
from contextlib import suppress
from dataclasses import astuple, fields
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from radixq import limit_flags
from radixq.databases import changing, opened
from radixq.durations import parse_duration
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends, KeyLimits

if TYPE_CHECKING:
    from radixq_shared.store.tenants.key_changes import Issued

app = typer.Typer(help="Manage API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The key's name, as in the SQL views.")]
_WHEN = "a time from now such as 90d, or a date such as 2030-01-31, which is in UTC"


@app.command()
@with_flags
def create(
    name: Name,
    limits: KeyLimits,
    backends: Backends,
    team: Annotated[
        str | None,
        typer.Option(help="The team whose data and limits it shares. Default: one of its own."),
    ] = None,
    expires: Annotated[
        str, typer.Option(metavar="WHEN", help=f"When it stops working: {_WHEN}.")
    ] = "never",
    admin: Annotated[
        bool,
        typer.Option("--admin", help="Let the key see every key's requests, and call /admin."),
    ] = False,
    metrics: Annotated[
        bool, typer.Option("--metrics", help="Let the key read only metrics.")
    ] = False,
    max_stored_bytes: limit_flags.StoredBytes = None,
) -> None:
    """Print a new key, which cannot be shown again. From then on, every request needs a key."""
    from radixq_shared.store.tenants import key_changes, keys

    own_limits = limits.model_dump() | limit_flags.parse_limits(max_stored_bytes=max_stored_bytes)
    new = key_changes.NewKey(name, team, admin, metrics, _parse_expiry(expires), own_limits)
    with changing(backends, create=True) as (connection, actor):
        same_name = keys.read(connection, name)
        issued = key_changes.create(connection, actor, new)
        everyone = keys.read_all(connection)
    _print_key(issued)
    if len(everyone) == 1:
        _print_notice(
            "This is the first key. Every request now needs one, and the admin token has ended."
        )
    if same_name and same_name.tenant != issued.key.tenant:
        born = same_name.tenant, same_name.created_at
        former = next(key.name for key in everyone if (key.tenant, key.created_at) == born)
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
    expires: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="When the new key expires. Default: as the old one."),
    ] = None,
) -> None:
    """Replace a key, even a revoked one, and print the new key. Its data, role and limits stay."""
    from radixq_shared.store.tenants import key_changes

    expiry = {} if expires is None else {"expires_at": _parse_expiry(expires)}
    with changing(backends) as (connection, actor):
        issued = key_changes.rotate(connection, actor, name, overlap or timedelta(), expiry)
    _print_key(issued)
    if ends_at := issued.key.overlap_ends_at:
        _print_notice(f"The old key works until {ends_at:%Y-%m-%d %H:%M:%S} UTC.")


@app.command("list")
@with_flags
def list_keys(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the keys, including revoked keys. `stored_bytes` is shown for those with a limit."""
    from radixq_shared.store.tenants import keys, storage

    with opened(backends) as database, database.reading() as connection:
        found = keys.read_all(connection)
        limited = {key.tenant: key.name for key in found if key.team.max_stored_bytes}
        stored = {tenant: storage.measure(connection, name) for tenant, name in limited.items()}
    limits = [field.name for field in fields(keys.Quota)]
    own = ["created_at", "revoked_at", "metrics_only", "overlap_ends_at"]
    rows = [
        (
            *(key.name, key.admin, *astuple(key.team.quota), *(getattr(key, name) for name in own)),
            *(key.team.max_stored_bytes, stored.get(key.tenant)),
            *(key.team.name, key.status, key.expires_at),
        )
        for key in found
    ]
    columns = ["name", "admin", *limits, *own, "max_stored_bytes", "stored_bytes"]
    print_rows([*columns, "team", "status", "expires_at"], rows, format)


@app.command()
@with_flags
def limit(name: Name, backends: Backends, flags: limit_flags.Limits) -> None:
    """Change the given limits of a key that has a team of its own. `none` lifts a limit."""
    from radixq_shared.store.tenants import key_changes

    limits = flags.parse()
    if not limits:
        raise CommandError(
            "Give --requests-per-minute, --tokens-per-minute, --max-in-flight or "
            "--max-stored-bytes, with a number, or with `none` to lift that limit."
        )
    with changing(backends) as (connection, actor):
        key_changes.limit(connection, actor, name, limits)


@app.command()
@with_flags
def expire(
    name: Name,
    when: Annotated[str, typer.Argument(help=f"`never`, {_WHEN}.")],
    backends: Backends,
) -> None:
    """Change when a key expires. One that has expired works again until then."""
    from radixq_shared.store.tenants import key_changes

    expires_at = _parse_expiry(when)
    with changing(backends) as (connection, actor):
        key_changes.expire(connection, actor, name, expires_at)


@app.command()
@with_flags
def suspend(name: Name, backends: Backends) -> None:
    """Make every gateway refuse a key until it is resumed."""
    from radixq_shared.store.tenants import key_changes

    with changing(backends) as (connection, actor):
        key_changes.suspend(connection, actor, name)


@app.command()
@with_flags
def resume(name: Name, backends: Backends) -> None:
    """End a key's suspension."""
    from radixq_shared.store.tenants import key_changes

    with changing(backends) as (connection, actor):
        key = key_changes.resume(connection, actor, name)
    if key.team.suspended_at:
        _print_notice(
            f"Its team is suspended too. To end that: radixq teams resume {key.team.name}"
        )


@app.command()
@with_flags
def revoke(name: Name, backends: Backends) -> None:
    """Make every gateway refuse a key, within about a second."""
    from radixq_shared.store.tenants import key_changes

    with changing(backends) as (connection, actor):
        key_changes.revoke(connection, actor, name)


def _parse_expiry(text: str) -> datetime | None:
    if text.strip().lower() in ("never", "none"):
        return None
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    with suppress(typer.BadParameter):
        return datetime.now(UTC) + parse_duration(text)
    raise CommandError(f"A key's expiry is `never`, {_WHEN}. A time can be up to 3650d.")


def _print_key(issued: "Issued") -> None:
    print(issued.secret)
    _print_notice("Keep this key now: only its hash is stored.")
    if expires_at := issued.key.expires_at:
        _print_notice(f"It expires at {expires_at:%Y-%m-%d %H:%M:%S} UTC.")
    if issued.key.status != "active":
        _print_notice(f"It is {issued.key.status}, so gateways refuse it for now.")


def _print_notice(message: str) -> None:
    """Standard output has the key alone, so that a script can capture it."""
    print(message, file=sys.stderr)

"""`radixq keys`."""

import re
import sys
from dataclasses import astuple, fields
from typing import Annotated

import typer

from radixq.databases import opened
from radixq.flags import with_flags
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends, KeyLimits

app = typer.Typer(help="Manage API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Who the key is for. It appears in the SQL views.")]
_NAME = re.compile(r"\w[\w.@+-]{0,99}")


@app.command()
@with_flags
def create(
    name: Name,
    limits: KeyLimits,
    backends: Backends,
    admin: Annotated[
        bool, typer.Option("--admin", envvar="RADIXQ_ADMIN", help="It sees every key's requests.")
    ] = False,
) -> None:
    """Print a new key, which cannot be shown again. From then on, every request needs a key."""
    from radixq_shared.store import keys

    if not _NAME.fullmatch(name):
        raise CommandError("A key's name is up to 100 letters, digits and the signs _ . @ + -.")
    with opened(backends, create=True) as database, database.writing() as connection:
        secret = keys.create(connection, name, admin, keys.Quota(**limits.model_dump()))
    if secret is None:
        raise CommandError(f"The key {name!r} exists. To replace it, revoke it first.")
    print(secret)
    print("Keep this key now: only its hash is stored.", file=sys.stderr)


@app.command("list")
@with_flags
def list_keys(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the keys, revoked ones too."""
    from radixq_shared.store import keys

    with opened(backends) as database, database.reading() as connection:
        found = keys.read_all(connection)
    columns = ["name", "admin", *(f.name for f in fields(keys.Quota)), "created_at", "revoked_at"]
    rows = [(k.name, k.admin, *astuple(k.quota), k.created_at, k.revoked_at) for k in found]
    print_rows(columns, rows, format)


@app.command()
@with_flags
def limit(name: Name, limits: KeyLimits, backends: Backends) -> None:
    """Replace a key's limits. One that is not given is lifted."""
    from radixq_shared.store import keys

    with opened(backends) as database, database.writing() as connection:
        if not keys.set_quota(connection, name, keys.Quota(**limits.model_dump())):
            raise CommandError(f"There is no key {name!r}.")


@app.command()
@with_flags
def revoke(name: Name, backends: Backends) -> None:
    """Make every gateway refuse a key, within about a second."""
    from radixq_shared.store import keys

    with opened(backends) as database, database.writing() as connection:
        if not keys.revoke(connection, name):
            raise CommandError(f"There is no valid key {name!r}.")

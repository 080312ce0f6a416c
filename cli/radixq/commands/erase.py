"""`radixq erase`."""

import asyncio
import sys
from contextlib import closing
from typing import Annotated

import typer

from radixq.databases import command_actor, opened
from radixq.flags import with_flags
from radixq_shared.errors import CommandError, RequestError
from radixq_shared.settings import Backends


@with_flags
def erase(
    backends: Backends,
    team: Annotated[
        str | None,
        typer.Option(help="Erase this team's content, or with --end-user only that user's."),
    ] = None,
    end_user: Annotated[
        str | None,
        typer.Option(help="Erase the requests that had this `user` or `safety_identifier`."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase a team's or an end user's content, and cancel their work. Usage and cost stay."""
    from radixq_gateway.dialects.registry import DIALECTS
    from radixq_gateway.jobs import erasure
    from radixq_shared.store import Store, StoreUnavailable

    if team is None and end_user is None:
        raise CommandError("Give --team, --end-user or both.")
    if not yes:
        _confirm(team, end_user)
    end_user = end_user and end_user.encode(errors="replace").decode()  # it need not be UTF-8
    with opened(backends) as database, closing(Store(database)) as store:
        try:
            erased = asyncio.run(erasure.erase(store, DIALECTS, command_actor(), team, end_user))
        except RequestError as refusal:
            raise CommandError(str(refusal)) from None
        except StoreUnavailable as outage:
            raise CommandError(f"{outage}. Erase again to finish.") from None
    counts = [f"{kind.replace('_', ' ')}: {n:,}" for kind, n in vars(erased).items() if n]
    print(f"Erased {', '.join(counts)}." if counts else "There was nothing to erase.")


def _confirm(team: str | None, end_user: str | None) -> None:
    if not sys.stdin.isatty():
        raise CommandError("Erasing cannot be undone. Add --yes to go ahead.")
    teams = "any team" if team is None else f"the team {team!r}"
    whose = teams if end_user is None else f"the end user {end_user!r} of {teams}"
    typer.confirm(f"Erase all the content of {whose}? It cannot be undone.", abort=True)

"""`radixq teams`."""

from dataclasses import astuple, fields
from typing import Annotated

import typer

from radixq.databases import changing, opened
from radixq.flags import with_flags
from radixq.limit_flags import Allowance, Limits
from radixq.tables import Format, FormatOption, print_rows
from radixq_shared.errors import CommandError
from radixq_shared.settings import Backends

app = typer.Typer(
    help="Manage teams, which own keys, data, limits and a budget.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(help="The team's name, as in the SQL views.")]


@app.command()
@with_flags
def create(name: Name, backends: Backends, allowance: Allowance, limits: Limits) -> None:
    """Create a team, with only the limits that are given. `keys create --team` gives it keys."""
    from radixq_shared.store.tenants import team_changes

    settings = allowance.parse() | limits.parse()
    with changing(backends, create=True) as (connection, actor):
        team_changes.create(connection, actor, name, settings)


@app.command("set")
@with_flags
def change(name: Name, backends: Backends, allowance: Allowance, limits: Limits) -> None:
    """Change the settings that are given, and leave the others. `none` lifts a limit."""
    from radixq_shared.store.tenants import team_changes

    settings = allowance.parse() | limits.parse()
    if not settings:
        raise CommandError("Give --models, --monthly-budget or a limit. --help lists them.")
    with changing(backends) as (connection, actor):
        team_changes.change(connection, actor, name, settings)


@app.command("list")
@with_flags
def list_teams(backends: Backends, format: FormatOption = Format.TABLE) -> None:
    """List the teams, keys' own too. `spent` is for this month, and shown with a budget."""
    from radixq_shared.store.tenants import budgets, teams
    from radixq_shared.store.tenants.tenants import Quota

    with opened(backends) as database, database.reading() as connection:
        rows = [
            (
                team.name,
                None if team.models is None else ",".join(sorted(team.models)),
                team.monthly_budget,
                budgets.spent_this_month(connection, team.id),
                *astuple(team.quota),
                team.max_stored_bytes,
                team.suspended_at,
            )
            for team in teams.read_all(connection)
        ]
    limits = [*(field.name for field in fields(Quota)), "max_stored_bytes"]
    print_rows(["name", "models", "monthly_budget", "spent", *limits, "suspended_at"], rows, format)


@app.command()
@with_flags
def suspend(name: Name, backends: Backends) -> None:
    """Refuse all of a team's keys, and pause its batches and webhooks."""
    from radixq_shared.store.tenants import team_changes

    with changing(backends) as (connection, actor):
        team_changes.suspend(connection, actor, name)


@app.command()
@with_flags
def resume(name: Name, backends: Backends) -> None:
    """End a team's suspension. Keys that were suspended one by one stay so."""
    from radixq_shared.store.tenants import team_changes

    with changing(backends) as (connection, actor):
        team_changes.resume(connection, actor, name)

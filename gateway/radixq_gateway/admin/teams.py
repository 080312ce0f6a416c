"""/admin/teams."""

from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from radixq_gateway.admin.changes import AdminBody, change
from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.results import seconds
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.pagination import page_response
from radixq_gateway.routes.schemas import Page
from radixq_gateway.translation.draft import Json
from radixq_shared.store.tenants import budgets, team_changes, teams
from radixq_shared.store.tenants.teams import Team
from radixq_shared.teams import Budget, Limit, ModelNames

router = APIRouter(prefix="/teams")


class Limits(AdminBody):
    requests_per_minute: Limit | None = None
    tokens_per_minute: Limit | None = None
    max_in_flight: Limit | None = None
    max_stored_bytes: Limit | None = None


class TeamSettings(Limits):
    models: ModelNames | None = None
    monthly_budget: Budget | None = None


class NewTeam(TeamSettings):
    name: str


class TeamObject(BaseModel):
    id: str
    object: Literal["team"]
    name: str
    models: list[str] | None
    monthly_budget: str | None
    spent: str | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    max_in_flight: int | None
    max_stored_bytes: int | None
    suspended_at: int | None


@router.post("")
@Operation(Access.ADMIN, takes=NewTeam, returns=TeamObject)
async def create_team(request: Request) -> Response:
    settings = (await gateway_of(request).bodies.read(request, NewTeam)).given()
    team = await change(request, team_changes.create, settings.pop("name"), settings)
    return JsonResponse(await _json(request, team))


@router.get("")
@Operation(Access.ADMIN, returns=Page[TeamObject])
async def list_teams(request: Request) -> Response:
    found = await gateway_of(request).store.browse(teams.read_all)
    return page_response([await _json(request, team) for team in found], has_more=False)


@router.get("/{name}")
@Operation(Access.ADMIN, returns=TeamObject)
async def retrieve_team(name: str, request: Request) -> Response:
    team = await gateway_of(request).store.browse(teams.find, name)
    return JsonResponse(await _json(request, team))


@router.post("/{name}")
@Operation(Access.ADMIN, takes=TeamSettings, returns=TeamObject)
async def change_team(name: str, request: Request) -> Response:
    """Fields that are left out stay as they are, and a null lifts a limit."""
    settings = await gateway_of(request).bodies.read(request, TeamSettings)
    team = await change(request, team_changes.change, name, settings.given())
    return JsonResponse(await _json(request, team))


@router.post("/{name}/suspend")
@Operation(Access.ADMIN, returns=TeamObject)
async def suspend_team(name: str, request: Request) -> Response:
    return JsonResponse(await _json(request, await change(request, team_changes.suspend, name)))


@router.post("/{name}/resume")
@Operation(Access.ADMIN, returns=TeamObject)
async def resume_team(name: str, request: Request) -> Response:
    return JsonResponse(await _json(request, await change(request, team_changes.resume, name)))


async def _json(request: Request, team: Team) -> Json:
    budget, spent = team.monthly_budget, None
    if budget is not None:
        spent = await gateway_of(request).store.browse(budgets.spent_this_month, team.id)
    return {
        "id": team.id,
        "object": "team",
        "name": team.name,
        "models": None if team.models is None else sorted(team.models),
        "monthly_budget": None if budget is None else f"{budget:f}",
        "spent": None if spent is None else f"{spent:f}",
        **asdict(team.quota),
        "max_stored_bytes": team.max_stored_bytes,
        "suspended_at": seconds(team.suspended_at),
    }

"""/admin/keys."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from radixq_gateway.admin.changes import AdminBody, change
from radixq_gateway.admin.teams import Limits
from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.results import seconds
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.pagination import Name, page_response
from radixq_gateway.routes.schemas import Page
from radixq_gateway.translation.draft import Json
from radixq_shared.store.tenants import key_changes, keys, teams
from radixq_shared.store.tenants.key_changes import Issued
from radixq_shared.store.tenants.keys import Key, KeyStatus

router = APIRouter(prefix="/keys")

MAX_OVERLAP_SECONDS = 3650 * 86_400
# A time in milliseconds is larger, so that mistake makes no key that never expires.
UnixSeconds = Annotated[int, Field(ge=0, lt=10**11)]


class NewKey(Limits):
    name: str
    team: str | None = None
    admin: bool = False
    metrics_only: bool = False
    expires_at: UnixSeconds | None = None


class KeyRotation(AdminBody):
    overlap: Annotated[float, Field(ge=0, le=MAX_OVERLAP_SECONDS)] = 0
    expires_at: UnixSeconds | None = None


class Expiry(AdminBody):
    expires_at: UnixSeconds | None


class KeyObject(BaseModel):
    id: str
    object: Literal["key"]
    name: str
    team: str
    status: KeyStatus
    admin: bool
    metrics_only: bool
    created_at: int
    expires_at: int | None
    suspended_at: int | None
    revoked_at: int | None
    overlap_ends_at: int | None


class KeyWithSecret(KeyObject):
    secret: str


@router.post("")
@Operation(Access.ADMIN, takes=NewKey, returns=KeyWithSecret)
async def create_key(request: Request) -> Response:
    body = await gateway_of(request).bodies.read(request, NewKey)
    new = key_changes.NewKey(
        name=body.name,
        team=body.team,
        admin=body.admin,
        metrics_only=body.metrics_only,
        expires_at=_moment(body.expires_at),
        limits=body.model_dump(include={*Limits.model_fields}),
    )
    return _with_secret(await change(request, key_changes.create, new))


@router.get("")
@Operation(Access.ADMIN, returns=Page[KeyObject])
async def list_keys(request: Request, team: Name = None) -> Response:
    store = gateway_of(request).store
    if team is None:
        found = await store.browse(keys.read_all)
    else:
        found = await store.browse(keys.of_team, await store.browse(teams.find, team))
    return page_response([_json(key) for key in found], has_more=False)


@router.get("/{name}")
@Operation(Access.ADMIN, returns=KeyObject)
async def retrieve_key(name: str, request: Request) -> Response:
    return JsonResponse(_json(await gateway_of(request).store.browse(keys.find, name)))


@router.post("/{name}/rotate")
@Operation(Access.ADMIN, takes=KeyRotation, returns=KeyWithSecret)
async def rotate_key(name: str, request: Request) -> Response:
    body = await gateway_of(request).bodies.read(request, KeyRotation)
    overlap = timedelta(seconds=body.overlap)
    expiry = {"expires_at": _moment(body.expires_at)} if "expires_at" in body.given() else {}
    return _with_secret(await change(request, key_changes.rotate, name, overlap, expiry))


@router.post("/{name}/limit")
@Operation(Access.ADMIN, takes=Limits, returns=KeyObject)
async def limit_key(name: str, request: Request) -> Response:
    limits = await gateway_of(request).bodies.read(request, Limits)
    return JsonResponse(_json(await change(request, key_changes.limit, name, limits.given())))


@router.post("/{name}/expire")
@Operation(Access.ADMIN, takes=Expiry, returns=KeyObject)
async def expire_key(name: str, request: Request) -> Response:
    """Set when the key expires. A null means never."""
    expires_at = _moment((await gateway_of(request).bodies.read(request, Expiry)).expires_at)
    return JsonResponse(_json(await change(request, key_changes.expire, name, expires_at)))


@router.post("/{name}/suspend")
@Operation(Access.ADMIN, returns=KeyObject)
async def suspend_key(name: str, request: Request) -> Response:
    return JsonResponse(_json(await change(request, key_changes.suspend, name)))


@router.post("/{name}/resume")
@Operation(Access.ADMIN, returns=KeyObject)
async def resume_key(name: str, request: Request) -> Response:
    return JsonResponse(_json(await change(request, key_changes.resume, name)))


@router.post("/{name}/revoke")
@Operation(Access.ADMIN, returns=KeyObject)
async def revoke_key(name: str, request: Request) -> Response:
    return JsonResponse(_json(await change(request, key_changes.revoke, name)))


def _moment(unix_seconds: int | None) -> datetime | None:
    return None if unix_seconds is None else datetime.fromtimestamp(unix_seconds, UTC)


def _with_secret(issued: Issued) -> Response:
    body = _json(issued.key) | {"secret": issued.secret}
    return JsonResponse(body, headers={"cache-control": "no-store"})


def _json(key: Key) -> Json:
    moments = ("created_at", "expires_at", "suspended_at", "revoked_at", "overlap_ends_at")
    return {
        "id": key.name,
        "object": "key",
        "name": key.name,
        "team": key.team.name,
        "status": key.status,
        "admin": key.admin,
        "metrics_only": key.metrics_only,
        **{name: seconds(getattr(key, name)) for name in moments},
    }

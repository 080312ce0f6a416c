"""OpenAI's webhook endpoints. Each gets the events of its own tenant."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from pydantic import AfterValidator, Field

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai import schemas
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.results import seconds
from radixq_gateway.outbound import Unreachable
from radixq_gateway.routes.context import caller_of, find, gateway_of, not_found
from radixq_gateway.routes.pagination import Limit, page_response
from radixq_gateway.routes.schemas import Deleted, Page
from radixq_gateway.tasks.webhook_sender import post_event
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import new_id
from radixq_shared.store.sql.paging import Window
from radixq_shared.store.tenants import webhooks
from radixq_shared.store.tenants.webhooks import Endpoint, Subscription

router = APIRouter(prefix="/v1")

MAX_ENDPOINTS = 16
EVENT_TYPES = (
    *(f"batch.{end}" for end in ("completed", "failed", "cancelled", "expired")),
    *(f"job.{end}" for end in ("completed", "failed", "cancelled", "expired")),
    *(f"response.{end}" for end in ("completed", "failed", "cancelled", "incomplete")),
)


def _known(event_type: str) -> str:
    if event_type not in EVENT_TYPES:
        raise ValueError(f"it must be one of {', '.join(EVENT_TYPES)}")
    return event_type


EventType = Annotated[
    str, AfterValidator(_known), Field(json_schema_extra={"enum": [*EVENT_TYPES]})
]
EventTypes = Annotated[list[EventType], Field(min_length=1, max_length=64, fail_fast=True)]
Label = Annotated[str, Field(max_length=256)]
Url = Annotated[str, Field(max_length=2048)]


class NewEndpoint(RequestModel):
    name: Label
    url: Url
    event_types: EventTypes


class EndpointUpdate(RequestModel):
    name: Label | None = None
    url: Url | None = None
    event_types: EventTypes | None = None


class Rotation(RequestModel):
    keep_old_secret_active_for_24_hours: bool = False


class EventToTest(RequestModel):
    event_type: EventType


@router.get("/webhook_event_types")
@Operation(Access.CLIENT, returns=schemas.EventTypes)
async def list_event_types() -> Response:
    return JsonResponse({"object": "list", "data": EVENT_TYPES})


@router.post("/webhook_endpoints")
@Operation(Access.KEY_HOLDER, takes=NewEndpoint, returns=schemas.WebhookEndpointWithSecret)
async def create_endpoint(request: Request) -> Response:
    gateway, tenant = gateway_of(request), caller_of(request).tenant
    wanted = Subscription(**dict(await gateway.bodies.read(request, NewEndpoint)))
    await _check(request, wanted.url)
    if endpoint := await gateway.store.write(webhooks.create, tenant, wanted, MAX_ENDPOINTS):
        return JsonResponse(_json(endpoint) | {"signing_secret": endpoint.secrets[0]})
    raise RequestError(f"A key may have {MAX_ENDPOINTS} webhook endpoints.", code="limit_exceeded")


@router.get("/webhook_endpoints")
@Operation(Access.KEY_HOLDER, returns=Page[schemas.WebhookEndpoint])
async def list_endpoints(request: Request, limit: Limit = 20, after: str | None = None) -> Response:
    store, tenant = gateway_of(request).store, caller_of(request).sees
    found, has_more = await store.read(webhooks.list_endpoints, tenant, Window(limit, after))
    return page_response([_json(endpoint) for endpoint in found], has_more)


@router.get("/webhook_endpoints/{endpoint_id}")
@Operation(Access.KEY_HOLDER, returns=schemas.WebhookEndpoint)
async def retrieve_endpoint(endpoint_id: str, request: Request) -> Response:
    return JsonResponse(_json(await _find(request, endpoint_id)))


@router.post("/webhook_endpoints/{endpoint_id}")
@Operation(Access.KEY_HOLDER, takes=EndpointUpdate, returns=schemas.WebhookEndpoint)
async def update_endpoint(endpoint_id: str, request: Request) -> Response:
    gateway, endpoint = gateway_of(request), await _find(request, endpoint_id)
    update = await gateway.bodies.read(request, EndpointUpdate)
    if update.url is not None:
        await _check(request, update.url)
    wanted = replace(endpoint.subscription, **update.model_dump(exclude_none=True))
    await gateway.store.write(webhooks.change, endpoint.id, wanted)
    return JsonResponse(_json(await _find(request, endpoint.id)))


@router.delete("/webhook_endpoints/{endpoint_id}")
@Operation(Access.KEY_HOLDER, returns=Deleted)
async def delete_endpoint(endpoint_id: str, request: Request) -> Response:
    endpoint = await _find(request, endpoint_id)
    await gateway_of(request).store.write(webhooks.remove, endpoint.id)
    return JsonResponse({"id": endpoint.id, "object": "webhook_endpoint.deleted", "deleted": True})


@router.post("/webhook_endpoints/{endpoint_id}/rotate_secret")
@Operation(Access.KEY_HOLDER, takes=Rotation, returns=schemas.WebhookEndpointWithSecret)
async def rotate_secret(endpoint_id: str, request: Request) -> Response:
    gateway, endpoint = gateway_of(request), await _find(request, endpoint_id)
    keep_old = (await gateway.bodies.read(request, Rotation)).keep_old_secret_active_for_24_hours
    overlap = 86_400 if keep_old else -1
    if rotated := await gateway.store.write(webhooks.rotate_secret, endpoint.id, overlap):
        return JsonResponse(_json(rotated) | {"signing_secret": rotated.secrets[0]})
    raise not_found("webhook endpoint", endpoint.id)


@router.post("/webhook_endpoints/{endpoint_id}/test")
@Operation(Access.KEY_HOLDER, takes=EventToTest, returns=schemas.WebhookTest)
async def send_test_event(endpoint_id: str, request: Request) -> Response:
    gateway, endpoint = gateway_of(request), await _find(request, endpoint_id)
    kind = (await gateway.bodies.read(request, EventToTest)).event_type
    try:
        event = webhooks.event(kind, "test")
        status = await post_event(gateway.outbound, endpoint, new_id("wh_"), event)
    except Unreachable as error:
        message = f"The endpoint could not be reached: {error}."
        raise RequestError(message, code="webhook_unreachable") from error
    subject = {"object": "webhook_endpoint.test", "webhook_endpoint_id": endpoint.id}
    return JsonResponse(subject | {"event_type": kind, "status_code": status, "success": True})


async def _find(request: Request, id: str) -> Endpoint:
    return await find(request, "webhook endpoint", webhooks.read, id)


async def _check(request: Request, url: str) -> None:
    """To catch a mistake early. What counts is the check at each delivery."""
    try:
        await gateway_of(request).outbound.check(url)
    except Unreachable as error:
        refuse("url", f"cannot be used: {error}")


def _json(endpoint: Endpoint) -> Json:
    return {
        "id": endpoint.id,
        "object": "webhook_endpoint",
        "name": endpoint.subscription.name,
        "url": endpoint.subscription.url,
        "event_types": endpoint.subscription.event_types,
        "signing_secret_hint": f"whsec_...{endpoint.secrets[0][-4:]}",
        "created_at": seconds(endpoint.created_at),
        "updated_at": seconds(endpoint.updated_at),
    }

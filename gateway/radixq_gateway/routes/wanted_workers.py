"""The routes that autoscalers read."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_shared.errors import RequestError

router = APIRouter()


class WantedCount(BaseModel):
    model: str
    wanted_workers: int
    stale: bool  # it is the last number from before an outage


class WantedCounts(BaseModel):
    object: Literal["list"]
    data: list[WantedCount]


@router.get("/wanted-workers")
@Operation(Access.METRICS, returns=WantedCounts)
async def list_wanted_workers(request: Request) -> Response:
    """In an outage, it leaves out the models that wanted no worker."""
    wanted = gateway_of(request).wanted_workers
    data = [
        WantedCount(model=name, wanted_workers=count, stale=wanted.is_stale)
        for name, count in wanted.by_model().items()
    ]
    return JsonResponse(WantedCounts(object="list", data=data).model_dump())


@router.get("/wanted-workers/{name:path}")
@Operation(Access.METRICS, returns=WantedCount)
async def retrieve_wanted_workers(name: str, request: Request) -> Response:
    """In an outage, a model that wanted no worker gives 503."""
    gateway = gateway_of(request)
    wanted, catalogue = gateway.wanted_workers, gateway.fleet.catalogue
    if name not in catalogue:
        message = f"The model {name!r} is not declared, and has had no worker in the last week."
        raise RequestError(message, code="model_not_found", status=404)
    own = name if name in catalogue.models else catalogue.own_name(name)
    if (count := wanted.by_model().get(own)) is None:
        message = "The database or the broker is unavailable, so the demand is not known."
        raise RequestError(message, code="unavailable", status=503)
    answer = WantedCount(model=own, wanted_workers=count, stale=wanted.is_stale)
    return JsonResponse(answer.model_dump())

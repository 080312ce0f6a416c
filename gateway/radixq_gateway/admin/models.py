"""The routes of `radixq models`."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from radixq_gateway.admin.changes import AdminBody, change
from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_shared.model_settings import Count, ModelSettings
from radixq_shared.store.models import changes, summaries
from radixq_shared.store.models.summaries import ModelSummary

router = APIRouter(prefix="/models")


class ModelChange(AdminBody, ModelSettings):
    pass


class NewModel(ModelChange):
    name: str


class ModelSplit(AdminBody):
    weights: dict[str, Count] | None


class ModelRetirement(AdminBody):
    redirect: str | None = None


class ModelSummaries(BaseModel):
    object: Literal["list"]
    data: list[ModelSummary]


class DeletedModel(BaseModel):
    name: str
    deleted: Literal[True]


@router.get("")
@Operation(Access.ADMIN, returns=ModelSummaries)
async def list_declared_models(request: Request) -> Response:
    found = await gateway_of(request).store.read(summaries.read_all)
    return JsonResponse(ModelSummaries(object="list", data=found).model_dump())


@router.post("")
@Operation(Access.ADMIN, takes=NewModel, returns=ModelSummary)
async def declare_model(request: Request) -> Response:
    settings = (await gateway_of(request).bodies.read(request, NewModel)).given()
    name = settings.pop("name")
    await change(request, changes.declare, name, settings)
    return await _changed(request, name)


# A name may have slashes, so the routes that end in a verb come first.
@router.post("/{name:path}/split")
@Operation(Access.ADMIN, takes=ModelSplit, returns=ModelSummary)
async def split_model(name: str, request: Request) -> Response:
    body = await gateway_of(request).bodies.read(request, ModelSplit)
    await change(request, changes.split, name, body.weights or {})
    return await _changed(request, name)


@router.post("/{name:path}/retire")
@Operation(Access.ADMIN, takes=ModelRetirement, returns=ModelSummary)
async def retire_model(name: str, request: Request) -> Response:
    body = await gateway_of(request).bodies.read(request, ModelRetirement)
    await change(request, changes.retire, name, body.redirect)
    return await _changed(request, name)


@router.post("/{name:path}/restore")
@Operation(Access.ADMIN, returns=ModelSummary)
async def restore_model(name: str, request: Request) -> Response:
    await change(request, changes.restore, name)
    return await _changed(request, name)


@router.post("/{name:path}")
@Operation(Access.ADMIN, takes=ModelChange, returns=ModelSummary)
async def set_model(name: str, request: Request) -> Response:
    body = await gateway_of(request).bodies.read(request, ModelChange)
    await change(request, changes.declare, name, body.given())
    return await _changed(request, name)


@router.get("/{name:path}")
@Operation(Access.ADMIN, returns=ModelSummary)
async def retrieve_declared_model(name: str, request: Request) -> Response:
    return await _summary(request, name)


@router.delete("/{name:path}")
@Operation(Access.ADMIN, returns=DeletedModel)
async def delete_model(name: str, request: Request) -> Response:
    await change(request, changes.delete, name)
    await gateway_of(request).fleet.refresh()
    return JsonResponse(DeletedModel(name=name, deleted=True).model_dump())


async def _changed(request: Request, name: str) -> Response:
    await gateway_of(request).fleet.refresh()
    return await _summary(request, name)


async def _summary(request: Request, name: str) -> Response:
    summary = await gateway_of(request).store.read(summaries.find, name)
    return JsonResponse(summary.model_dump())

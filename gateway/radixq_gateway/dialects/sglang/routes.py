"""The routes that SGLang's `RuntimeEndpoint` calls.

It never names a model. So they are there twice: for the only model that is served, and under
`/sglang/MODEL` for any.
"""

from dataclasses import replace

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from radixq_gateway.dialects.sglang.generate import SGLANG
from radixq_gateway.http.openapi import described
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.submission import submit
from radixq_gateway.translation.draft import Json
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Task
from radixq_shared.pools import ServedModel

_routes = APIRouter()


class Generated(BaseModel):
    text: str
    meta_info: Json


class ModelInfo(BaseModel):
    model_path: str
    served_model_name: str
    context_length: int
    is_generation: bool
    has_image_understanding: bool


class Flushed(BaseModel):
    flushed: str


@_routes.post(
    SGLANG.path,
    **described(Generated | list[Generated], SGLANG.request, streams=True, job=True),
)
async def generate(request: Request) -> Response:
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, SGLANG.request)
    draft = SGLANG.draft(body, gateway.limits)
    model = draft.model or (await _model(request)).name
    return submit(request, SGLANG, body, replace(draft, model=model))


@_routes.get("/get_model_info", **described(ModelInfo))
@_routes.get("/model_info", **described(ModelInfo))
@_routes.get("/get_server_args", **described(ModelInfo))
@_routes.get("/get_server_info", **described(ModelInfo))
@_routes.get("/server_info", **described(ModelInfo))
async def describe_model(request: Request) -> Response:
    model = await _model(request)
    info = ModelInfo(
        model_path=model.main.source,  # the client picks its chat template by this
        served_model_name=model.name,
        context_length=model.context_length,
        is_generation=model.task == Task.GENERATE,
        has_image_understanding=model.accepts_images,
    )
    return JsonResponse(info.model_dump())


@_routes.get("/flush_cache", **described(Flushed))
@_routes.post("/flush_cache", **described(Flushed))
async def flush_cache(request: Request) -> Response:
    model = await _model(request)
    await gateway_of(request).flush_caches(model.name)
    return JsonResponse({"flushed": model.name})


async def _model(request: Request) -> ServedModel:
    fleet = gateway_of(request).fleet
    if name := request.path_params.get("model"):
        return await fleet.find(name)
    match await fleet.refresh():
        case [only]:
            return only
        case []:
            raise RequestError("No worker is running.", code="no_worker", status=503)
        case several:
            names = ", ".join(repr(model.name) for model in several)
            message = f"This server has {names}. End the endpoint's URL with /sglang/MODEL."
            raise RequestError(message, code="invalid_value", param="model")


router = APIRouter()
router.include_router(_routes)
router.include_router(_routes, prefix="/sglang/{model:path}", include_in_schema=False)

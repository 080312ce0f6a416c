"""The routes that SGLang's `RuntimeEndpoint` calls.

That client never names a model. So each route exists twice: at the root for a server with one
model, and under `/sglang/MODEL` for any server.
"""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.sglang.generate import GENERATE
from radixq_gateway.dialects.sglang.schemas import Flushed, ModelInfo
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.allowed_models import find_model_or_only
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.early_refusal import early_refusal
from radixq_gateway.routes.endpoints import endpoint_operation
from radixq_gateway.routes.submission import submit
from radixq_shared.jobs import Task
from radixq_shared.pools import ServedModel

_routes = APIRouter()


@_routes.post(GENERATE.path)
@endpoint_operation(GENERATE)
async def generate(request: Request) -> Response:
    if refusal := await early_refusal(request):
        return refusal
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, GENERATE.request)
    draft = GENERATE.draft(body, gateway.limits)
    model = draft.model or request.path_params.get("model") or (await _model(request)).name
    return submit(request, GENERATE, body, replace(draft, model=model))


@_routes.get("/get_model_info")
@_routes.get("/model_info")
@_routes.get("/get_server_args")
@_routes.get("/get_server_info")
@_routes.get("/server_info")
@Operation(Access.CLIENT, returns=ModelInfo)
async def describe_model(request: Request) -> Response:
    model = await gateway_of(request).fleet.once_known(await _model(request))
    info = ModelInfo(
        model_path=model.main.source,  # the client picks its chat template by this
        served_model_name=model.name,
        context_length=model.context_length,
        is_generation=model.task == Task.GENERATE,
        has_image_understanding=model.accepts_images,
    )
    return JsonResponse(info.model_dump())


@_routes.get("/flush_cache")
@_routes.post("/flush_cache")
@Operation(Access.ADMIN, returns=Flushed)
async def flush_cache(request: Request) -> Response:
    model = await _model(request)
    await gateway_of(request).flush_caches(model.name)
    return JsonResponse({"flushed": model.name})


async def _model(request: Request) -> ServedModel:
    name, advice = request.path_params.get("model"), "End the endpoint's URL with /sglang/MODEL."
    return await find_model_or_only(request, name, advice)


router = APIRouter()
router.include_router(_routes)
router.include_router(_routes, prefix="/sglang/{model:path}", include_in_schema=False)

"""Routes that say what is served, and whether it is."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.fleet.directory import model_not_found
from radixq_gateway.http import schemas
from radixq_gateway.http.openapi import described
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.translation.draft import Json
from radixq_shared.pools import ServedModel
from radixq_shared.store import StoreUnavailable

router = APIRouter()


@router.get("/v1/models", **described(schemas.Models))
async def list_models(request: Request) -> Response:
    models = await gateway_of(request).fleet.refresh()
    return JsonResponse({"object": "list", "data": [_model(model) for model in models]})


@router.get("/v1/models/{name:path}", **described(schemas.Model))
async def retrieve_model(name: str, request: Request) -> Response:
    models = await gateway_of(request).fleet.refresh()
    for model in models:
        if model.name == name:
            return JsonResponse(_model(model))
    raise model_not_found(name, models)


@router.get("/health", responses={200: {"model": schemas.Health}})
async def health() -> Response:
    """The process is alive."""
    return JsonResponse({"status": "ok"})


@router.get("/ready", responses={status: {"model": schemas.Readiness} for status in (200, 503)})
async def ready(request: Request) -> Response:
    """The store, the broker and a worker are all up."""
    gateway = gateway_of(request)
    checks = {"store": True, "broker": gateway.broker.ready, "worker": False}
    try:
        checks["worker"] = bool(await gateway.fleet.refresh())
    except StoreUnavailable:
        checks["store"] = False
    is_ready = all(checks.values())
    return JsonResponse({"ready": is_ready, **checks}, status_code=200 if is_ready else 503)


def _model(model: ServedModel) -> Json:
    return {
        "id": model.name,
        "object": "model",
        "created": int(model.main.since.timestamp()),
        "owned_by": "radixq",
        "max_model_len": model.context_length,
        "task": model.task,
    }

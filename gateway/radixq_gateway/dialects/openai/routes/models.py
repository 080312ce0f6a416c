"""OpenAI's list of models. Anthropic's has the same paths, so each body has the fields of both."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai import schemas
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes import allowed_models
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.translation.draft import Json
from radixq_shared.catalogue import model_not_found
from radixq_shared.pools import ServedModel

router = APIRouter()


@router.get("/v1/models")
# The list has one page, and is the same for every version of a client.
@Operation(Access.CLIENT, returns=schemas.Models, ignored_query=["client_version", "limit"])
async def list_models(request: Request) -> Response:
    models = await allowed_models.list_models(request)
    return JsonResponse({"object": "list", "data": [*map(_model, models)], "has_more": False})


@router.get("/v1/models/{name:path}")
@Operation(Access.CLIENT, returns=schemas.Model)
async def retrieve_model(name: str, request: Request) -> Response:
    fleet = gateway_of(request).fleet
    await fleet.refresh()
    await allowed_models.find_model(request, name)
    if not (model := fleet.catalogue.describe(name)):
        raise model_not_found(name, await allowed_models.list_models(request))
    return JsonResponse(_model(model))


def _model(model: ServedModel) -> Json:
    context_length = None if model.is_assumed else model.context_length
    return {
        "id": model.name,
        "object": "model",
        "created": int(model.main.since.timestamp()),
        "owned_by": "radixq",
        "ready": model.available,
        "max_model_len": context_length,
        "task": model.task,
        "root": model.main.pool.model,
        "type": "model",
        "display_name": model.name,
        "created_at": model.main.since.isoformat(timespec="seconds"),
        "lifecycle": "active",
        "max_input_tokens": context_length,
    }

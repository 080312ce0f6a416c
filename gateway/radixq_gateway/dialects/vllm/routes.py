"""vLLM's /tokenize, /detokenize and /version."""

from dataclasses import replace

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.vllm.schemas import (
    Detokenized,
    DetokenizeRequest,
    Tokenized,
    TokenizeRequest,
    Version,
)
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes import counting
from radixq_gateway.routes.allowed_models import find_model_or_only
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.translation.json_pieces import lazy_map
from radixq_shared import __version__

router = APIRouter()


@router.post("/tokenize")
@Operation(Access.CLIENT, takes=TokenizeRequest, returns=Tokenized)
async def tokenize(request: Request) -> Response:
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, TokenizeRequest)
    draft = body.endpoint.draft(body, gateway.limits)
    model = await find_model_or_only(request, body.model, "Name one in `model`.")
    model = await gateway.fleet.once_known(model)
    tokens = await counting.tokenize(
        request,
        body.endpoint,
        replace(draft, task=model.task),
        model,
        with_ids=True,
        with_spellings=body.return_token_strs,
        add_special_tokens=body.add_special_tokens,
    )
    spelled = lazy_map(tokens.spellings.get, tokens.ids) if body.return_token_strs else None
    sizes = {"count": tokens.count, "max_model_len": model.context_length}
    return JsonResponse(sizes | {"tokens": tokens.ids, "token_strs": spelled})


@router.post("/detokenize")
@Operation(Access.CLIENT, takes=DetokenizeRequest, returns=Detokenized)
async def detokenize(request: Request) -> Response:
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, DetokenizeRequest)
    model = await find_model_or_only(request, body.model, "Name one in `model`.")
    model = await gateway.fleet.once_known(model)
    return JsonResponse({"prompt": await counting.detokenize(request, model, body.tokens)})


@router.get("/version")
@Operation(Access.CLIENT, returns=Version)
async def version() -> Response:
    return JsonResponse({"version": __version__})

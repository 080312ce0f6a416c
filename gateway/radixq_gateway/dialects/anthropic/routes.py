"""Anthropic's /v1/messages/count_tokens."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.anthropic.messages import MESSAGES, CountRequest
from radixq_gateway.dialects.anthropic.schemas import InputTokenCount
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.counting import count_tokens

router = APIRouter()


@router.post("/v1/messages/count_tokens")
@Operation(Access.CLIENT, takes=CountRequest, returns=InputTokenCount)
async def count_message_tokens(request: Request) -> Response:
    gateway = gateway_of(request)
    draft = MESSAGES.draft(await gateway.bodies.read(request, CountRequest), gateway.limits)
    return JsonResponse({"input_tokens": await count_tokens(request, MESSAGES, draft)})

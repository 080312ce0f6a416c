"""Routes that make jobs."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from radixq_gateway.dialects.openai.chat import CHAT
from radixq_gateway.dialects.openai.completions import COMPLETIONS
from radixq_gateway.dialects.openai.embeddings import CLASSIFY, EMBEDDINGS
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.http import schemas
from radixq_gateway.http.openapi import described
from radixq_gateway.routes.submission import read_and_submit


class _PlainRoute(APIRoute):
    """Its function takes the request and returns a response, so FastAPI has nothing to resolve."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(route_class=_PlainRoute)


@router.post(
    CHAT.path,
    **described(schemas.ChatCompletion, CHAT.request, streams=True, job=True),
)
async def create_chat_completion(request: Request) -> Response:
    return await read_and_submit(request, CHAT)


@router.post(
    COMPLETIONS.path,
    **described(schemas.Completion, COMPLETIONS.request, streams=True, job=True),
)
async def create_completion(request: Request) -> Response:
    return await read_and_submit(request, COMPLETIONS)


@router.post(
    RESPONSES.path,
    **described(schemas.Response, RESPONSES.request, streams=True, job=True),
)
async def create_response(request: Request) -> Response:
    return await read_and_submit(request, RESPONSES)


@router.post(
    EMBEDDINGS.path,
    **described(schemas.Pooled[schemas.Embedding], EMBEDDINGS.request, job=True),
)
async def create_embeddings(request: Request) -> Response:
    return await read_and_submit(request, EMBEDDINGS)


@router.post(
    CLASSIFY.path,
    **described(schemas.Pooled[schemas.Classification], CLASSIFY.request, job=True),
)
async def classify(request: Request) -> Response:
    return await read_and_submit(request, CLASSIFY)

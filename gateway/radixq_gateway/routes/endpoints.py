"""The route of an `Endpoint`."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.early_refusal import early_refusal
from radixq_gateway.routes.schemas import Job
from radixq_gateway.routes.submission import submit
from radixq_gateway.translation.endpoint import Endpoint

_Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class PlainRoute(APIRoute):
    """Its function takes the request and returns a response, so FastAPI has nothing to resolve."""

    def get_route_handler(self) -> _Handler:
        return self.endpoint


def endpoint_router(**endpoints: Endpoint) -> APIRouter:
    """A POST route for each endpoint. The keyword is the route's name in /openapi.json."""
    router = APIRouter(route_class=PlainRoute)
    for name, endpoint in endpoints.items():
        router.add_api_route(endpoint.path, _handler(endpoint), methods=["POST"], name=name)
    return router


def endpoint_operation(endpoint: Endpoint) -> Operation:
    return Operation(
        Access.CLIENT,
        takes=endpoint.request,
        returns=endpoint.body_schema,
        also_returns={202: Job},
        streams=endpoint.event_schema,
    )


def _handler(endpoint: Endpoint) -> _Handler:
    @endpoint_operation(endpoint)
    async def create(request: Request) -> Response:
        if refusal := await early_refusal(request):
            return refusal
        gateway = gateway_of(request)
        body = await gateway.bodies.read(request, endpoint.request)
        return submit(request, endpoint, body, endpoint.draft(body, gateway.limits))

    return create

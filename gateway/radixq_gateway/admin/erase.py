"""`radixq erase` over HTTP."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.admin.changes import AdminBody, actor_of
from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs import erasure
from radixq_gateway.routes.context import dialects_of, gateway_of

router = APIRouter(prefix="/erase")


class EraseRequest(AdminBody):
    team: str | None = None
    end_user: str | None = None


@router.post("")
@Operation(Access.ADMIN, takes=EraseRequest, returns=erasure.Erased)
async def erase(request: Request) -> Response:
    """Erase a team's or an end user's content. The answer comes once it is gone."""
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, EraseRequest)
    dialects, actor = dialects_of(request), actor_of(request)
    return JsonResponse(
        await erasure.erase(gateway.store, dialects, actor, body.team, body.end_user)
    )

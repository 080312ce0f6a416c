"""The routes for probes."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.schemas import Health, Readiness
from radixq_shared.store import StoreUnavailable

router = APIRouter()


@router.get("/health")
@Operation(Access.PUBLIC, returns=Health)
async def health() -> Response:
    """The process is alive."""
    return JsonResponse({"status": "ok"})


@router.get("/ready")
@Operation(Access.PUBLIC, returns=Readiness, also_returns={503: Readiness})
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

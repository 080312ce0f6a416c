"""The routes for probes."""

import shutil
import tempfile

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_gateway.routes.schemas import GatewayReadiness, Health, Readiness
from radixq_shared.readiness import check_backends
from radixq_shared.store import StoreUnavailable

router = APIRouter()

TEMPORARY_BYTES = 1 << 20


@router.get("/health")
@router.get("/livez")
@router.get("/startupz")
@Operation(Access.PUBLIC, returns=Health)
async def health() -> Response:
    """The process has started, and is alive."""
    return JsonResponse({"status": "ok"})


@router.get("/readyz")
@Operation(Access.PUBLIC, returns=GatewayReadiness, also_returns={503: GatewayReadiness})
async def gateway_ready(request: Request) -> Response:
    """This gateway reaches the store and the broker, so a load balancer should send it requests.

    It needs no worker, since a request is what starts one. Nor does it need room on the disk, since
    deletions make room.
    """
    gateway = gateway_of(request)
    checks = await check_backends(gateway.store, gateway.broker)
    is_ready = all(checks.values())
    return JsonResponse({"ready": is_ready, **checks}, status_code=200 if is_ready else 503)


@router.get("/ready")
@Operation(Access.PUBLIC, returns=Readiness, also_returns={503: Readiness})
async def ready(request: Request) -> Response:
    """The store, the broker and a worker are all up, and the store's disk has room.

    Only uploads need the temporary folder, so the gateway is ready even if that is full.
    """
    gateway = gateway_of(request)
    has_room = not gateway.store.is_full
    checks = {"store": True, "disk": has_room, "broker": gateway.broker.ready, "worker": False}
    try:
        checks["worker"] = bool(await gateway.fleet.refresh())
    except StoreUnavailable:
        checks["store"] = False
    is_ready = all(checks.values())
    body = {"ready": is_ready, **checks, "temporary_folder": _has_temporary_room()}
    return JsonResponse(body, status_code=200 if is_ready else 503)


def _has_temporary_room() -> bool:
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= TEMPORARY_BYTES
    except FileNotFoundError:  # Python could write to none of the folders that it tries
        return False

"""The route that Prometheus scrapes."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from radixq_gateway.auth.permissions import Access
from radixq_gateway.http.operation import Operation
from radixq_gateway.observability.fleet_metrics import FleetGauges, WantedGauge
from radixq_gateway.routes.context import gateway_of

router = APIRouter()


@router.get("/metrics", response_class=PlainTextResponse)
@Operation(Access.METRICS)
async def metrics(request: Request) -> Response:
    """Prometheus's text format. Once a key exists, it needs a metrics key or an admin's."""
    gateway = gateway_of(request)
    fleet, own = await FleetGauges.read(gateway.store, gateway.broker), gateway.metrics.registry
    wanted = WantedGauge(gateway.wanted_workers.by_model())
    text = await asyncio.to_thread(lambda: b"".join(map(generate_latest, (fleet, wanted, own))))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

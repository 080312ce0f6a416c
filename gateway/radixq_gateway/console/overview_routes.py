"""What the console's overview, search form and playground read."""

from dataclasses import replace
from datetime import datetime, timedelta

from fastapi import APIRouter, Request, Response

from radixq_gateway.console.batch_routes import progress
from radixq_gateway.console.history import Bucket, History, Span
from radixq_gateway.console.private_route import PrivateRoute
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_shared import health
from radixq_shared.jobs import Task
from radixq_shared.store import processes
from radixq_shared.store.models import summaries
from radixq_shared.store.reports import overview
from radixq_shared.store.reports.activity import Activity
from radixq_shared.store.tenants import keys

router = APIRouter(route_class=PrivateRoute)

RECENT = timedelta(minutes=5)  # the failures that count against the fleet's health


@router.get("/overview")
async def fleet_now(request: Request) -> Response:
    gateway = gateway_of(request)
    now = await gateway.store.browse(overview.clock)
    recent = _recent(await _buckets(request, Span.QUARTER_HOUR, now), now)
    queues = await gateway.store.browse(overview.queues)
    workers = await gateway.store.browse(overview.fleet)
    running = await gateway.store.browse(processes.alive)
    is_scaled_to_zero = await gateway.store.browse(summaries.is_scaled_to_zero)
    batches = await gateway.store.browse(overview.recent_batches)
    return JsonResponse(
        {
            "now": now,
            "broker": gateway.broker.ready,
            "health": health.assess(queues, workers, running, recent, is_scaled_to_zero),
            "recent": {"start": recent.start, "failures": recent.failures},
            "queues": queues,
            "workers": workers,
            "batches": [progress(each.batch, each.totals) for each in batches],
        }
    )


@router.get("/activity")
async def activity(request: Request, span: Span) -> Response:
    now = await gateway_of(request).store.browse(overview.clock)
    return JsonResponse(await _buckets(request, span, now))


@router.get("/usage")
async def usage(request: Request) -> Response:
    return JsonResponse(await gateway_of(request).store.browse(overview.usage_today))


@router.get("/chat-models")
async def chat_models(request: Request) -> Response:
    models = await gateway_of(request).fleet.refresh()
    return JsonResponse([model.name for model in models if model.task == Task.GENERATE])


@router.get("/names")
async def names(request: Request) -> Response:
    """The values that the search form offers."""
    gateway = gateway_of(request)
    key_names = [key.name for key in await gateway.store.browse(keys.read_all)]
    models = [model.name for model in await gateway.fleet.refresh()]
    return JsonResponse({"key_name": key_names, "model": models})


async def _buckets(request: Request, span: Span, now: datetime) -> list[Bucket]:
    history: History = request.app.state.history
    return await history.read(gateway_of(request).store, span, now)


def _recent(buckets: list[Bucket], now: datetime) -> Activity:
    """The newest bucket, with the counts of all the recent ones."""
    recent = [b.activity for b in buckets if b.activity and b.activity.end > now - RECENT]
    requests, failures = sum(a.requests for a in recent), sum(a.failures for a in recent)
    return replace(recent[-1], start=recent[0].start, requests=requests, failures=failures)

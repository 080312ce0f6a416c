"""/v1/jobs: every request as a job, whichever route made it."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.gateway import Gateway
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.feeds import Source
from radixq_gateway.jobs.results import job_json
from radixq_gateway.routes.context import caller_of, dialects_of, find, gateway_of
from radixq_gateway.routes.pagination import Limit, Name, Order, page_of_jobs
from radixq_gateway.routes.schemas import Deleted, Job, Page
from radixq_gateway.translation.draft import Json
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Status
from radixq_shared.store.jobs import purging, records
from radixq_shared.store.jobs.records import JobFilter, StoredJob
from radixq_shared.store.sql.paging import Window

router = APIRouter(prefix="/v1/jobs")

MAX_WAIT_SECONDS = 300
# A running job ends only when its worker has stored the partial usage.
CANCEL_WAIT_SECONDS = 3


@router.get("")
@Operation(Access.KEY_HOLDER, returns=Page[Job])
async def list_jobs(
    request: Request,
    status: Status | None = None,
    model: Name = None,
    batch_id: Name = None,
    limit: Limit = 20,
    after: str | None = None,
    order: Order = "desc",
) -> Response:
    model = model and gateway_of(request).fleet.own_name(model)
    caller, wanted = caller_of(request), JobFilter(status=status, model=model, batch_id=batch_id)
    window = Window(limit, after, newest_first=order == "desc")
    store = gateway_of(request).store
    found, has_more = await store.read(records.list_jobs, caller.sees, wanted, window)
    return page_of_jobs(found, has_more, lambda job: _json(request, job))


@router.get("/{job_id}")
@Operation(Access.CLIENT, returns=Job)
async def retrieve_job(
    job_id: str, request: Request, wait: Annotated[float, Query(ge=0, allow_inf_nan=False)] = 0
) -> Response:
    """`wait` holds the answer back until the job has ended, for at most that many seconds."""
    job = await find(request, "job", records.read, job_id)
    if wait and not job.finished_at:
        job = await _after_waiting(request, job, min(wait, MAX_WAIT_SECONDS))
    return JsonResponse(_json(request, job))


@router.post("/{job_id}/cancel")
@Operation(Access.CLIENT, returns=Job)
async def cancel_job(job_id: str, request: Request) -> Response:
    job = await cancelled(request, await find(request, "job", records.read, job_id))
    return JsonResponse(_json(request, job))


@router.delete("/{job_id}")
@Operation(Access.CLIENT, returns=Deleted)
async def delete_job(job_id: str, request: Request) -> Response:
    """Remove its prompt, images and answer. Its status and usage stay."""
    await erase(request, await find(request, "job", records.read_without_outcome, job_id))
    return JsonResponse({"id": job_id, "object": "job.deleted", "deleted": True})


async def erase(request: Request, job: StoredJob) -> None:
    if not (await cancelled(request, job)).finished_at:
        message = "It is cancelled, but its worker has not stopped it yet."
        raise RequestError(message, code="unavailable", status=503)
    await gateway_of(request).store.write(purging.purge, [job.id], dialects_of(request).end_events)


async def cancelled(request: Request, job: StoredJob) -> StoredJob:
    """The job after an attempt to cancel it. One that has ended stays as it is."""
    if job.finished_at:
        return job
    await gateway_of(request).dispatcher.cancel(job.id)
    return await _after_waiting(request, job, CANCEL_WAIT_SECONDS)


async def _after_waiting(request: Request, job: StoredJob, seconds: float) -> StoredJob:
    """The job, once it has ended, the time is up or the gateway is stopping."""
    with suppress(RequestError, TimeoutError):
        await asyncio.wait_for(_end_of(gateway_of(request), job.id), seconds)
    return await find(request, "job", records.read, job.id)


async def _end_of(gateway: Gateway, job_id: str) -> None:
    with gateway.feeds.follow(job_id, Source.OUTCOME) as feed:
        async with gateway.drain.start.enforced():
            await feed.result()


def _json(request: Request, job: StoredJob) -> Json:
    return job_json(job, dialects_of(request), sees_fleet=caller_of(request).admin)

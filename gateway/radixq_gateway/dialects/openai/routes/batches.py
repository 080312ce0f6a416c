"""OpenAI's Batches. These routes store a batch or mark it cancelled, and its task does the rest."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai.batches import schemas
from radixq_gateway.dialects.openai.batches.request import BatchRequest
from radixq_gateway.dialects.openai.responses.output import token_usage
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.idempotency import Idempotency, key_reused, read_idempotency
from radixq_gateway.jobs.results import batch_status, seconds
from radixq_gateway.observability.middleware import note
from radixq_gateway.routes.context import caller_of, dialects_of, find, gateway_of
from radixq_gateway.routes.pagination import Limit, page_response
from radixq_gateway.routes.schemas import Page
from radixq_gateway.translation.draft import Json
from radixq_shared.errors import RequestError, refuse
from radixq_shared.ids import new_id
from radixq_shared.jobs import OUT_OF_BUDGET, Status
from radixq_shared.store import Store
from radixq_shared.store.batch import batches, files
from radixq_shared.store.batch.batches import Batch, NewBatch, Stage, Totals
from radixq_shared.store.sql.paging import Window
from radixq_shared.store.tenants import budgets

router = APIRouter(prefix="/v1/batches")

_ENDINGS = (Status.COMPLETED, Status.FAILED, Status.EXPIRED, Status.CANCELLED)


@router.post("")
@Operation(Access.CLIENT, takes=BatchRequest, returns=schemas.Batch)
async def create_batch(request: Request) -> Response:
    """With an Idempotency-Key, a repeat gets the first request's batch as it is now."""
    store, tenant = gateway_of(request).store, caller_of(request).tenant
    wanted = await gateway_of(request).bodies.read(request, BatchRequest)
    idempotency, batch = await read_idempotency(request, wanted), None
    if idempotency:
        batch = await store.read(batches.with_idempotency_key, tenant, idempotency.key)
    batch = batch or await _create(request, wanted, idempotency)
    if idempotency:
        _require_same_request(batch, idempotency)
    note(request, batch_id=batch.id)
    return JsonResponse(await _json(store, batch))


@router.get("")
@Operation(Access.KEY_HOLDER, returns=Page[schemas.Batch])
async def list_batches(request: Request, limit: Limit = 20, after: str | None = None) -> Response:
    store, tenant = gateway_of(request).store, caller_of(request).sees
    found, has_more = await store.read(batches.list_batches, tenant, Window(limit, after))
    return page_response([await _json(store, batch) for batch in found], has_more)


@router.get("/{batch_id}")
@Operation(Access.CLIENT, returns=schemas.Batch)
async def retrieve_batch(batch_id: str, request: Request) -> Response:
    batch = await find(request, "batch", batches.read, batch_id)
    return JsonResponse(await _json(gateway_of(request).store, batch))


@router.post("/{batch_id}/cancel")
@Operation(Access.CLIENT, returns=schemas.Batch)
async def cancel_batch(batch_id: str, request: Request) -> Response:
    store = gateway_of(request).store
    await store.write(batches.cancel, (await find(request, "batch", batches.read, batch_id)).id)
    batch = await find(request, "batch", batches.read, batch_id)
    if batch.ending != Status.CANCELLED:
        message = f"The batch is {batch_status(batch)}, so it cannot be cancelled."
        raise RequestError(message, code="batch_ended", status=409)
    return JsonResponse(await _json(store, batch))


async def _create(request: Request, wanted: BatchRequest, idempotency: Idempotency | None) -> Batch:
    path = wanted.path_among(dialects_of(request).endpoints)
    wanted.check()
    file = await find(request, "file", files.read, wanted.input_file_id)
    if file.purpose != "batch":
        refuse("input_file_id", "must name a file whose purpose is `batch`")
    gateway, caller = gateway_of(request), caller_of(request)
    if caller.has_budget and await gateway.store.read(budgets.is_spent, caller.tenant):
        raise RequestError.from_failure(OUT_OF_BUDGET)
    new = NewBatch(
        id=new_id("batch_"),
        tenant=caller.tenant,
        key_name=caller.key_name,
        endpoint=path,
        input_file_id=wanted.input_file_id,
        completion_window=wanted.completion_window,
        output_lifetime=expiry.seconds if (expiry := wanted.output_expires_after) else None,
        metadata=wanted.metadata,
        idempotency_key=idempotency.key if idempotency else None,
        request_digest=idempotency.request if idempotency else None,
    )
    await gateway.storage_limits.require_room(caller)
    with gateway.storage_limits.counting(caller, file.size):
        return await gateway.store.add(batches.create, new, wanted.window_seconds)


def _require_same_request(batch: Batch, idempotency: Idempotency) -> None:
    if batch.request_digest is None:
        message = "The Idempotency-Key belongs to a batch whose request is no longer stored."
        raise RequestError(message, code="idempotency_conflict", status=409)
    if batch.request_digest != idempotency.request:
        raise key_reused()


async def _json(store: Store, batch: Batch) -> Json:
    """A new batch needs no read, so an outage after its commit cannot make its answer a 503."""
    is_new, has_ended = batch.stage == Stage.CHECKING, batch.stage == Stage.ENDED
    totals = Totals() if is_new else await store.read(batches.count, batch)
    moments = ("created_at", "expires_at", "in_progress_at", "finalizing_at", "cancelling_at")
    return {
        "id": batch.id,
        "object": "batch",
        "endpoint": batch.endpoint,
        "model": batch.models[0] if len(batch.models) == 1 else None,
        "status": batch_status(batch),
        "input_file_id": batch.input_file_id,
        "output_file_id": batch.output_file_id if has_ended else None,
        "error_file_id": batch.error_file_id if has_ended else None,
        "completion_window": batch.completion_window,
        **{name: seconds(getattr(batch, name)) for name in moments},
        **{f"{e}_at": seconds(batch.ended_at) if batch.ending == e else None for e in _ENDINGS},
        "request_counts": {
            "total": batch.size,
            "completed": totals.completed,
            "failed": totals.failed,
            # OpenAI has no such counts, so an ordinary batch keeps exactly its shape.
            **({"cancelled": totals.cancelled} if totals.cancelled else {}),
            **({"expired": totals.expired} if totals.expired else {}),
        },
        "errors": {"object": "list", "data": batch.errors} if batch.errors else None,
        "usage": token_usage(totals.usage) if batch.totals else None,
        "metadata": batch.metadata,
    }

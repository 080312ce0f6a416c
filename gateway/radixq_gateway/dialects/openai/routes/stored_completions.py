"""OpenAI's stored chat completions."""

from fastapi import APIRouter, Request, Response

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai import schemas
from radixq_gateway.dialects.openai.chat import CHAT
from radixq_gateway.dialects.openai.parameters import Metadata
from radixq_gateway.dialects.openai.stored_messages import stored_message
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.query import query_map
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.images.stored import image_urls
from radixq_gateway.jobs.results import body_of
from radixq_gateway.routes.context import caller_of, find, gateway_of, not_found
from radixq_gateway.routes.jobs import erase
from radixq_gateway.routes.pagination import (
    Limit,
    Name,
    Order,
    numbered_page,
    page_of_jobs,
    page_response,
)
from radixq_gateway.routes.schemas import Deleted, Page
from radixq_gateway.translation.models import RequestModel
from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatPrompt, Status
from radixq_shared.store.jobs import records
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.jobs.records import JobFilter, StoredJob
from radixq_shared.store.sql.paging import Window

router = APIRouter(prefix=CHAT.path)

MAX_FILTERS = 16


class CompletionUpdate(RequestModel):
    metadata: Metadata = {}


@router.get("")
@Operation(Access.KEY_HOLDER, returns=Page[schemas.ChatCompletion], query_maps=["metadata"])
async def list_chat_completions(
    request: Request,
    model: Name = None,
    limit: Limit = 20,
    after: str | None = None,
    order: Order = "asc",
) -> Response:
    """Each `metadata[NAME]=VALUE` narrows the list."""
    metadata = query_map(request, "metadata")
    if len(metadata) > MAX_FILTERS:
        refuse("metadata", f"has more than {MAX_FILTERS} pairs")
    wanted = JobFilter(
        endpoint=CHAT.path,
        status=Status.COMPLETED,
        content=Content.KEPT,
        model=model and gateway_of(request).fleet.own_name(model),
        metadata=metadata,
    )
    store, window = gateway_of(request).store, Window(limit, after, newest_first=order == "desc")
    found, has_more = await store.read(records.list_jobs, caller_of(request).sees, wanted, window)
    return page_of_jobs(found, has_more, lambda job: body_of(job, CHAT))


@router.get("/{completion_id}")
@Operation(Access.CLIENT, returns=schemas.ChatCompletion)
async def retrieve_chat_completion(completion_id: str, request: Request) -> Response:
    return JsonResponse(body_of(await _completed(request, completion_id), CHAT))


@router.post("/{completion_id}")
@Operation(Access.CLIENT, takes=CompletionUpdate, returns=schemas.ChatCompletion)
async def update_chat_completion(completion_id: str, request: Request) -> Response:
    gateway, job_id = gateway_of(request), (await _completed(request, completion_id)).id
    update = await gateway.bodies.read(request, CompletionUpdate)
    await gateway.store.write(records.set_metadata, job_id, update.metadata)
    return JsonResponse(body_of(await _completed(request, job_id), CHAT))


@router.delete("/{completion_id}")
@Operation(Access.CLIENT, returns=Deleted)
async def delete_chat_completion(completion_id: str, request: Request) -> Response:
    """Also deletes the prompt of a request that did not complete."""
    job = await _ended(request, completion_id)
    await erase(request, job)
    return JsonResponse({"id": job.id, "object": "chat.completion.deleted", "deleted": True})


@router.get("/{completion_id}/messages")
@Operation(Access.CLIENT, returns=Page[schemas.StoredMessage])
async def list_messages(
    completion_id: str,
    request: Request,
    limit: Limit = 20,
    after: str | None = None,
    order: Order = "asc",
) -> Response:
    store, job = gateway_of(request).store, await _ended(request, completion_id)
    if (asked := await store.read(records.read_request, job.id)) is None:
        raise not_found("completion", job.id)
    [prompt] = asked.prompts
    assert isinstance(prompt, ChatPrompt)
    entries, has_more = numbered_page(job.id, len(prompt.messages), limit, after, order)
    messages = {id: prompt.messages[index] for id, index in entries}
    urls = await store.read(image_urls, {i.sha256 for i in ChatPrompt([*messages.values()]).images})
    return page_response([stored_message(*entry, urls) for entry in messages.items()], has_more)


async def _ended(request: Request, id: str, *, with_outcome: bool = False) -> StoredJob:
    read = records.read if with_outcome else records.read_without_outcome
    job = await find(request, "completion", read, id)
    if job.endpoint != CHAT.path or job.content != Content.KEPT:
        raise not_found("completion", id)
    if not job.finished_at:
        raise not_found("completion", id, "has not finished yet")
    return job


async def _completed(request: Request, id: str) -> StoredJob:
    job = await _ended(request, id, with_outcome=True)
    if job.outcome and (error := CHAT.rename_in(job.outcome).error):
        raise not_found("completion", id, f"has no result: {error.message.removesuffix('.')}")
    return job

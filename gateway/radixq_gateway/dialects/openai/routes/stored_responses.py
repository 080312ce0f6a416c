"""The routes of OpenAI's Responses, other than the one that creates them."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.types import Send

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialects.openai.responses import schemas
from radixq_gateway.dialects.openai.responses.messages import image_parts, input_items
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.http.cursor import Cursor
from radixq_gateway.http.event_writer import EventWriter
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse, WhileConnected
from radixq_gateway.http.streaming import EventStream
from radixq_gateway.images.stored import image_urls
from radixq_gateway.jobs.feeds import Source
from radixq_gateway.jobs.results import body_of, job_info
from radixq_gateway.routes.context import find, gateway_of, not_found
from radixq_gateway.routes.counting import count_tokens
from radixq_gateway.routes.jobs import cancelled, erase
from radixq_gateway.routes.pagination import Limit, Order, numbered_page, page_response
from radixq_gateway.routes.schemas import Deleted, Page
from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import JobRequest
from radixq_shared.store.jobs import records
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.jobs.records import StoredJob

router = APIRouter(prefix=RESPONSES.path)

_INCLUDE = ["include", "include[]", "include_obfuscation"]  # a response comes with all that it has


@router.get("", include_in_schema=False)
@Operation(Access.CLIENT)
async def refuse_websocket(request: Request) -> Response:
    """On a 426, Codex turns to HTTP at once. On any other status, it first retries for seconds."""
    if request.headers.get("upgrade", "").lower() != "websocket":
        raise HTTPException(405, headers={"allow": "POST"})
    message = "WebSockets are not supported. Send each request with POST."
    raise RequestError(message, code="websocket_not_supported", status=426)


@router.post("/input_tokens")
@Operation(Access.CLIENT, takes=RESPONSES.request, returns=schemas.InputTokens)
async def count_input_tokens(request: Request) -> Response:
    """The `usage.input_tokens` that the same body would get from /v1/responses."""
    gateway = gateway_of(request)
    draft = RESPONSES.draft(await gateway.bodies.read(request, RESPONSES.request), gateway.limits)
    count = await count_tokens(request, RESPONSES, draft)
    return JsonResponse({"object": "response.input_tokens", "input_tokens": count})


@router.get("/{response_id}")
@Operation(
    Access.CLIENT, returns=schemas.Response, streams=RESPONSES.event_schema, ignored_query=_INCLUDE
)
async def retrieve_response(
    response_id: str,
    request: Request,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    gateway, job = gateway_of(request), await _stored(request, response_id, with_outcome=not stream)
    if not stream:
        return JsonResponse(body_of(job, RESPONSES))
    if not job.options["background"] or not (await _request_of(request, job)).stream:
        refuse("stream", "needs a response that was created with `background` and `stream`")
    cursor = Cursor.from_headers(request.headers) or Cursor(starting_after)

    async def resume(send: Send) -> None:
        writer = EventWriter(request, send, gateway.settings.sse_keep_alive_interval, has_ids=True)
        formatter = RESPONSES.open_stream(job_info(job))
        with gateway.feeds.follow(job.id, Source.CHECKPOINTS) as feed:
            events = EventStream(feed, formatter, cursor, writer)
            await writer.serve(events.send(gateway.drain.end, at_once=True), formatter.interrupt)

    return WhileConnected(resume)


@router.post("/{response_id}/cancel")
@Operation(Access.CLIENT, returns=schemas.Response)
async def cancel_response(response_id: str, request: Request) -> Response:
    await cancelled(request, await _stored(request, response_id))
    job = await _stored(request, response_id, with_outcome=True)
    return JsonResponse(body_of(job, RESPONSES))


@router.delete("/{response_id}")
@Operation(Access.CLIENT, returns=Deleted, ignored_query=_INCLUDE)
async def delete_response(response_id: str, request: Request) -> Response:
    job = await _stored(request, response_id)
    await erase(request, job)
    return JsonResponse({"id": job.id, "object": "response.deleted", "deleted": True})


@router.get("/{response_id}/input_items")
@Operation(Access.CLIENT, returns=Page[schemas.InputItem], ignored_query=_INCLUDE)
async def list_input_items(
    response_id: str,
    request: Request,
    limit: Limit = 20,
    after: str | None = None,
    order: Order = "desc",
) -> Response:
    """The whole conversation that the response answered, earlier responses included."""
    job = await _stored(request, response_id)
    items = input_items(await _request_of(request, job), job.options)
    prefix = job.id.replace(RESPONSES.id_prefix, "item_")
    entries, has_more = numbered_page(prefix, len(items), limit, after, order)
    page = [{"id": id, **items[index]} for id, index in entries]
    pictures = image_parts(page)
    urls = await gateway_of(request).store.read(image_urls, {p["image_url"] for p in pictures})
    for part in pictures:
        part["image_url"] = urls.get(part["image_url"])
    return page_response(page, has_more)


async def _stored(request: Request, id: str, *, with_outcome: bool = False) -> StoredJob:
    read = records.read if with_outcome else records.read_without_outcome
    job = await find(request, "response", read, id)
    if job.endpoint != RESPONSES.path or job.content != Content.KEPT:
        raise not_found("response", id)
    return job


async def _request_of(request: Request, job: StoredJob) -> JobRequest:
    if stored := await gateway_of(request).store.read(records.read_request, job.id):
        return stored
    raise not_found("response", job.id)

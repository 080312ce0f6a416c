"""OpenAI's Responses, after their creation."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.types import Send

from radixq_gateway.dialects.openai.responses.history import conversation
from radixq_gateway.dialects.openai.responses.input import input_items
from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.http import schemas
from radixq_gateway.http.cursor import Cursor
from radixq_gateway.http.openapi import described
from radixq_gateway.http.responses import JsonResponse, WhileConnected
from radixq_gateway.http.streaming import EventStream
from radixq_gateway.images.stored import image_urls
from radixq_gateway.jobs.feeds import Source
from radixq_gateway.jobs.results import job_info, response_of
from radixq_gateway.routes.context import find, gateway_of, not_found
from radixq_gateway.routes.jobs import cancelled, erase
from radixq_gateway.routes.pagination import Limit, Order, numbered_page, page_response
from radixq_shared.errors import refuse
from radixq_shared.jobs import ChatPrompt, JobRequest
from radixq_shared.store.jobs import records
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.jobs.records import StoredJob

router = APIRouter(prefix=RESPONSES.path)


@router.get("/{response_id}", **described(schemas.Response, streams=True))
async def retrieve_response(
    response_id: str,
    request: Request,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    gateway, job = gateway_of(request), await _stored(request, response_id)
    if not stream:
        return JsonResponse(response_of(job))
    if not job.options["background"] or not (await _asked(request, job)).stream:
        refuse("stream", "needs a response that was created with `background` and `stream`")
    cursor = Cursor.from_headers(request.headers) or Cursor(starting_after)

    async def resume(send: Send) -> None:
        with gateway.feeds.follow(job.id, Source.CHECKPOINTS) as feed:
            events = EventStream(feed, RESPONSES.stream(job_info(job)), cursor, send, {})
            await events.send(gateway.drain.end, at_once=True)

    return WhileConnected(resume)


@router.post("/{response_id}/cancel", **described(schemas.Response))
async def cancel_response(response_id: str, request: Request) -> Response:
    await cancelled(request, await _stored(request, response_id))
    return JsonResponse(response_of(await _stored(request, response_id)))


@router.delete("/{response_id}", **described(schemas.Deleted))
async def delete_response(response_id: str, request: Request) -> Response:
    job = await _stored(request, response_id)
    await erase(request, job)
    return JsonResponse({"id": job.id, "object": "response.deleted", "deleted": True})


@router.get("/{response_id}/input_items", **described(schemas.Page[schemas.ResponseItem]))
async def list_input_items(
    response_id: str,
    request: Request,
    limit: Limit = 20,
    after: str | None = None,
    order: Order = "desc",
) -> Response:
    """The whole conversation that the response answered, earlier responses included."""
    job = await _stored(request, response_id)
    messages = conversation(await _asked(request, job), job.options)
    # Which images are on the page shows only once the messages have become items.
    items = input_items(messages, {i.sha256: i.sha256 for i in ChatPrompt(messages).images})
    prefix = job.id.replace(RESPONSES.id_prefix, "item_")
    entries, has_more = numbered_page(prefix, len(items), limit, after, order)
    page = [{"id": id, **items[index]} for id, index in entries]
    parts = (part for item in page for part in item.get("content") or item.get("output") or ())
    pictures = [part for part in parts if "image_url" in part]
    urls = await gateway_of(request).store.read(image_urls, {p["image_url"] for p in pictures})
    for part in pictures:
        part["image_url"] = urls.get(part["image_url"])
    return page_response(page, has_more)


async def _stored(request: Request, id: str) -> StoredJob:
    job = await find(request, "response", records.read, id)
    if job.endpoint != RESPONSES.path or job.content != Content.KEPT:
        raise not_found("response", id)
    return job


async def _asked(request: Request, job: StoredJob) -> JobRequest:
    if asked := await gateway_of(request).store.read(records.read_request, job.id):
        return asked
    raise not_found("response", job.id)

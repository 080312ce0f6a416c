"""Routes that make jobs, or read their results."""

import re

from fastapi import APIRouter, Request, Response

from radixq_gateway.dialects import chat, completions
from radixq_gateway.dialects.base import Heading
from radixq_gateway.http.body import JsonRoute
from radixq_gateway.http.responses import AttachedResponse, JsonResponse
from radixq_gateway.routes.context import gateway_of
from radixq_shared.errors import RequestError
from radixq_shared.store import jobs

router = APIRouter(route_class=JsonRoute)

_JOB_ID = re.compile(r"[a-z]+-[0-9a-f]{1,64}")


@router.post(chat.ENDPOINT)
async def create_chat_completion(body: chat.ChatRequest, request: Request) -> Response:
    return AttachedResponse(gateway_of(request), body)


@router.post(completions.ENDPOINT)
async def create_completion(body: completions.CompletionRequest, request: Request) -> Response:
    return AttachedResponse(gateway_of(request), body)


@router.get(chat.ENDPOINT + "/{completion_id}")
async def retrieve_chat_completion(completion_id: str, request: Request) -> Response:
    store = gateway_of(request).store
    job = await store.read(jobs.read, completion_id) if _JOB_ID.fullmatch(completion_id) else None
    if job is None or job.endpoint != chat.ENDPOINT or not job.keep_content:
        problem = "is not stored"
    elif job.outcome is None:
        problem = "has not finished yet"
    elif job.outcome.error:
        problem = f"has no result: {job.outcome.error.message.removesuffix('.')}"
    else:
        heading = Heading(job.id, int(job.created_at.timestamp()), job.model)
        return JsonResponse(chat.completion(heading, job.outcome, job.metadata))
    raise RequestError(f"The completion {completion_id!r} {problem}.", code="not_found", status=404)

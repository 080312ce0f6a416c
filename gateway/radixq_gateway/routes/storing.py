"""What becomes of a request's job when its key has a limit on what it stores."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request
from msgspec import structs

from radixq_gateway.observability.middleware import note
from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared.store.jobs.lifecycle import NewJob

HEADER = b"x-radixq-not-stored"
REASON = "storage_limit_exceeded"


@asynccontextmanager
async def within_storage_limit(
    request: Request, endpoint: Endpoint, job: NewJob, is_detached: bool
) -> AsyncIterator[NewJob]:
    """The job to accept in the block. Past the limit, it goes on as if with `store: false`, unless
    it is of no use without being stored."""
    limits, caller = gateway_of(request).storage_limits, caller_of(request)
    if caller.max_stored_bytes is None or not (job.keep_content or job.turn):
        yield job
        return
    if is_detached or job.turn:
        await limits.require_room(caller)
    elif await limits.is_reached(caller):
        request.scope["response_headers"][HEADER] = REASON.encode()
        note(request, not_stored=REASON)
        options = endpoint.unstored_options(job.options)
        yield structs.replace(job, keep_content=False, options=options)
        return
    with limits.counting(caller, job.size):
        yield job

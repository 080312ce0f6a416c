"""What every route that makes a job does, whatever its dialect."""

import logging
import math
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from itertools import repeat

from fastapi import Request, Response
from starlette.types import Send

from radixq_gateway.dialects.base import ApiRequest, Dialect, Draft, Heading
from radixq_gateway.fleet.placement import place
from radixq_gateway.http.responses import (
    Feed,
    JsonResponse,
    WhileConnected,
    completion,
    send_stream,
)
from radixq_gateway.jobs.admission import Repeated
from radixq_gateway.jobs.following import Follower
from radixq_gateway.jobs.idempotency import Idempotency, key_reused, read_idempotency
from radixq_gateway.jobs.results import heading_of, job_json, response_of
from radixq_gateway.observability.middleware import note
from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import ImageRef, JobRequest
from radixq_shared.logs import about
from radixq_shared.pools import Needs
from radixq_shared.store.jobs import records
from radixq_shared.store.jobs.lifecycle import NewJob
from radixq_shared.store.jobs.records import StoredJob

log = logging.getLogger(__name__)

_Reply = Callable[[], Awaitable[None]]  # sends the answer to a request that has a job
_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)


async def read_and_submit(request: Request, dialect: Dialect) -> Response:
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, dialect.request)
    return submit(request, dialect, body, body.draft(gateway.limits))


def submit(request: Request, dialect: Dialect, body: ApiRequest, draft: Draft) -> Response:
    return WhileConnected(lambda send: _Submission(request, dialect, draft, send).answer(body))


class _Submission:
    def __init__(self, request: Request, dialect: Dialect, draft: Draft, send: Send) -> None:
        self._request, self._send = request, send
        self._gateway, self._caller = gateway_of(request), caller_of(request)
        self._dialect, self._draft = dialect, draft
        self._as_job = any(map(_RESPOND_ASYNC.search, request.headers.getlist("prefer")))
        self._detached = self._as_job or draft.background
        self._timeout = _timeout(request, self._gateway.settings.job_timeout)
        if self._detached and not draft.keep_content:
            refuse("store", "must be true for a result that is collected later")

    async def answer(self, body: ApiRequest) -> None:
        idempotency = await read_idempotency(self._request, body)
        async with AsyncExitStack() as attachment:
            if idempotency is None:
                reply = await self._accept(await self._prepare(), attachment)
            else:
                async with self._gateway.first_copies.turn(self._caller.tenant, idempotency):
                    reply = await self._accept_once(idempotency, attachment)
            await reply()

    async def _accept_once(self, idempotency: Idempotency, attachment: AsyncExitStack) -> _Reply:
        store, wanted = self._gateway.store, (self._caller.tenant, idempotency.key)
        if not (first := await store.read(records.with_idempotency_key, *wanted)):
            try:
                job = await self._prepare()
                job = replace(
                    job, idempotency_key=idempotency.key, request_digest=idempotency.request
                )
                return await self._accept(job, attachment)
            except (Repeated, RequestError):
                # Another gateway may have accepted a copy meanwhile, and so used up a limit.
                if not (first := await store.read(records.with_idempotency_key, *wanted)):
                    raise
        return partial(self._repeat, first, idempotency)

    async def _prepare(self) -> NewJob:
        gateway, draft = self._gateway, self._draft
        model = await gateway.fleet.find(draft.model)
        job = await gateway.builder.prepare(self._dialect, draft, model, self._caller)
        if job.request.stream and self._as_job and not draft.background:
            refuse("stream", "cannot be combined with `Prefer: respond-async`")
        # A detached job waits in its queue instead, for as long as its deadline allows.
        needs = Needs.of(job.request)
        if not (self._detached or model.can_serve(needs)):
            with gateway.metrics.awaiting_worker.labels(model.name).track_inprogress():
                job = place(job, await gateway.fleet.wait_for(model.name, needs))
        return replace(job, timeout=self._timeout)

    async def _accept(self, job: NewJob, attachment: AsyncExitStack) -> _Reply:
        dispatcher, quota, stream = self._gateway.dispatcher, self._caller.quota, job.request.stream
        if self._detached:
            receipt = await dispatcher.submit(job, quota)
            self._accepted(job)
            stored = records.just_accepted(job, receipt.created_at)
            return partial(self._acknowledge, stored, stream, receipt.headers)
        feed, receipt = await attachment.enter_async_context(dispatcher.attach(job, quota))
        self._accepted(job)
        created = int(receipt.created_at.timestamp())
        heading = Heading(job.id, created, job.model, job.metadata, job.options)
        return partial(self._deliver, feed, heading, stream, receipt.headers)

    def _accepted(self, job: NewJob) -> None:
        self._gateway.metrics.accepted.labels(job.model).inc()
        note(self._request, job_id=job.id)
        request_id = self._request.scope["request_id"]
        fields = about(job_id=job.id, request_id=request_id, model=job.model, key_name=job.key_name)
        log.info("Accepted", extra=fields)

    async def _repeat(self, first: StoredJob, idempotency: Idempotency) -> None:
        """Answer for the job that an earlier request made."""
        note(self._request, job_id=first.id)
        store = self._gateway.store
        digest = await store.read(records.request_digest, first.id)
        if not (asked := await store.read(records.read_request, first.id)):
            message = "This Idempotency-Key belongs to a request that is no longer stored."
            raise RequestError(message, code="idempotency_conflict", status=409)
        if not (digest == idempotency.request if digest else self._matches(first, asked)):
            raise key_reused()
        if self._as_job or first.options.get("background"):
            await self._acknowledge(first, asked.stream, {})
        else:
            await self._deliver(
                self._follow(first, live=False), heading_of(first), asked.stream, {}
            )

    def _matches(self, first: StoredJob, asked: JobRequest) -> bool:
        """For a job that was stored without a digest. An image matches nothing here."""
        draft = self._draft
        theirs = first.endpoint, first.model, first.options, asked
        built = draft.build(repeat(ImageRef("")))
        return theirs == (self._dialect.endpoint, draft.model, draft.options, built)

    async def _acknowledge(self, job: StoredJob, stream: bool, headers: dict[str, str]) -> None:
        if self._as_job:
            headers = headers | {
                "location": f"/v1/jobs/{job.id}",
                "preference-applied": "respond-async",
            }
            await self._respond(JsonResponse(job_json(job, self._caller.admin), 202, headers))
        elif stream:
            events = self._dialect.stream(heading_of(job))
            await send_stream(
                self._follow(job, live=True), events, self._send, headers, resumable=True
            )
        else:
            await self._respond(JsonResponse(response_of(job), headers=headers))

    async def _deliver(
        self, feed: Feed, heading: Heading, stream: bool, headers: dict[str, str]
    ) -> None:
        if stream:
            await send_stream(feed, self._dialect.stream(heading), self._send, headers)
        else:
            body = self._dialect.body(heading, await completion(feed))
            await self._respond(JsonResponse(body, headers=headers))

    async def _respond(self, response: Response) -> None:
        await response(self._request.scope, self._request.receive, self._send)

    def _follow(self, job: StoredJob, live: bool) -> Follower:
        return Follower(job.id, self._gateway.store, self._gateway.watcher, live)


def _timeout(request: Request, longest: float) -> float:
    try:
        seconds = float(request.headers.get("x-job-timeout", longest))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= longest:
        refuse("X-Job-Timeout", f"must be a number of seconds, up to {longest:g} (--job-timeout)")
    return seconds

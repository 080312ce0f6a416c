"""What every route that makes a job does, whatever its dialect."""

import hashlib
import logging
import math
import re
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

from fastapi import Request, Response
from starlette.types import Send

from radixq_gateway.admission import Repeated
from radixq_gateway.dialects.base import Dialect, Draft, Heading
from radixq_gateway.dialects.parameters import refuse
from radixq_gateway.following import Follower
from radixq_gateway.http.observation import note
from radixq_gateway.http.responses import (
    Feed,
    JsonResponse,
    WhileConnected,
    completion,
    send_stream,
)
from radixq_gateway.results import heading_of, job_json, response_of
from radixq_gateway.routes.context import caller_of, gateway_of
from radixq_shared.errors import RequestError
from radixq_shared.jobs import ImageRef
from radixq_shared.logs import about
from radixq_shared.store import records
from radixq_shared.store.jobs import Content, NewJob
from radixq_shared.store.records import StoredJob

log = logging.getLogger(__name__)

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)


async def read_and_submit(request: Request, dialect: Dialect) -> Response:
    gateway = gateway_of(request)
    body = await gateway.bodies.read(request, dialect.request)
    return submit(request, dialect, body.draft(gateway.limits))


def submit(request: Request, dialect: Dialect, draft: Draft) -> Response:
    return WhileConnected(lambda send: _Submission(request, dialect, draft, send).answer())


class _Submission:
    def __init__(self, request: Request, dialect: Dialect, draft: Draft, send: Send) -> None:
        self._request, self._send = request, send
        self._gateway, self._caller = gateway_of(request), caller_of(request)
        self._dialect, self._draft = dialect, draft
        self._as_job = any(map(_RESPOND_ASYNC.search, request.headers.getlist("prefer")))
        self._detached = self._as_job or draft.background
        self._timeout = _timeout(request, self._gateway.settings.job_timeout)
        key = request.headers.get("idempotency-key")
        self._key = hashlib.sha256(key.encode()).hexdigest() if key else None
        if self._detached and not draft.keep_content:
            refuse("store", "must be true for a result that is collected later")

    async def answer(self) -> None:
        if not (first := await self._first()):
            with suppress(Repeated):
                job = await self._prepare()
                await (self._detach(job) if self._detached else self._attach(job))
                return
            first = await self._first()
        assert first
        await self._repeat(first)

    async def _prepare(self) -> NewJob:
        gateway, draft = self._gateway, self._draft
        model = await gateway.fleet.find(draft.model)
        # A detached job waits in its queue instead, for as long as its deadline allows.
        if not (model.available or self._detached):
            with gateway.metrics.awaiting_worker.labels(model.name).track_inprogress():
                model = await gateway.fleet.wait_for(model.name)
        job = await gateway.preparer.prepare(self._dialect, draft, model, self._caller)
        if job.request.stream and self._as_job and not draft.background:
            refuse("stream", "cannot be combined with `Prefer: respond-async`")
        return replace(job, idempotency_key=self._key, timeout=self._timeout)

    async def _attach(self, job: NewJob) -> None:
        async with self._gateway.dispatcher.attach(job, self._caller.quota) as (feed, receipt):
            self._accepted(job)
            created = int(receipt.created_at.timestamp())
            heading = Heading(job.id, created, job.model, job.metadata, job.options)
            await self._deliver(feed, heading, job.request.stream, receipt.headers)

    async def _detach(self, job: NewJob) -> None:
        receipt = await self._gateway.dispatcher.submit(job, self._caller.quota)
        self._accepted(job)
        stored = records.just_accepted(job, receipt.created_at)
        await self._acknowledge(stored, job.request.stream, receipt.headers)

    def _accepted(self, job: NewJob) -> None:
        self._gateway.metrics.accepted.labels(job.model).inc()
        note(self._request, job_id=job.id)
        request_id = self._request.scope["request_id"]
        fields = about(job_id=job.id, request_id=request_id, model=job.model, key_name=job.key_name)
        log.info("Accepted", extra=fields)

    async def _first(self) -> StoredJob | None:
        if self._key is None:
            return None
        store = self._gateway.store
        return await store.read(records.with_idempotency_key, self._caller.tenant, self._key)

    async def _repeat(self, first: StoredJob) -> None:
        """Answer for the job that an earlier request made."""
        note(self._request, job_id=first.id)
        asked = await self._gateway.store.read(records.read_request, first.id)
        if first.content != Content.KEPT or not asked:
            raise _conflict(first, "is no longer stored")
        if first.endpoint != self._dialect.endpoint:
            raise _conflict(first, "is another route's")
        stream = self._draft.build(repeat(ImageRef(""))).stream
        form = (bool(first.options.get("background")), asked.stream)
        if not self._as_job and form != (self._draft.background, stream):
            raise _conflict(first, "differs in `stream` or `background`")
        if self._as_job or first.options.get("background"):
            await self._acknowledge(first, asked.stream, {})
        else:
            await self._deliver(
                self._follow(first, live=False), heading_of(first), asked.stream, {}
            )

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


def _conflict(first: StoredJob, problem: str) -> RequestError:
    message = f"The Idempotency-Key belongs to the job {first.id}, which {problem}."
    return RequestError(message, code="idempotency_conflict", status=409)


def _timeout(request: Request, longest: float) -> float:
    try:
        seconds = float(request.headers.get("x-job-timeout", longest))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= longest:
        refuse("X-Job-Timeout", f"must be a number of seconds, up to {longest:g} (--job-timeout)")
    return seconds

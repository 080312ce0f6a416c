"""What every route that makes a job does, whatever its dialect."""

import logging
import math
import re
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from fastapi import Request, Response
from msgspec import structs
from starlette.types import Send

from radixq_gateway.fleet.placement import place, require_task
from radixq_gateway.http.cursor import LAST_EVENT_ID, Cursor
from radixq_gateway.http.event_writer import EventWriter
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.http.middleware.holdings import let_go
from radixq_gateway.http.padding import Padding
from radixq_gateway.http.responses import JsonResponse, WhileConnected
from radixq_gateway.http.streaming import EventStream
from radixq_gateway.jobs.admission import Repeated
from radixq_gateway.jobs.feed import Feed
from radixq_gateway.jobs.feeds import WITHDRAWN, Source
from radixq_gateway.jobs.idempotency import (
    IDEMPOTENCY_KEY,
    Idempotency,
    could_become,
    key_reused,
    read_idempotency,
)
from radixq_gateway.jobs.results import body_of, job_info, job_json
from radixq_gateway.observability.middleware import note
from radixq_gateway.observability.tracing import traced
from radixq_gateway.routes.allowed_models import find_model
from radixq_gateway.routes.context import caller_of, dialects_of, gateway_of
from radixq_gateway.routes.storing import within_storage_limit
from radixq_gateway.translation.draft import Draft, FileSource
from radixq_gateway.translation.endpoint import Endpoint, JobInfo
from radixq_gateway.translation.models import ApiRequest
from radixq_shared.errors import RequestError, refuse
from radixq_shared.jobs import Failure, JobRequest
from radixq_shared.logs import about
from radixq_shared.pools import Needs, ServedModel
from radixq_shared.store.jobs import records, recovery
from radixq_shared.store.jobs.lifecycle import Content, NewJob
from radixq_shared.store.jobs.records import StoredJob
from radixq_shared.store.models import retirement

log = logging.getLogger(__name__)

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)


def submit(request: Request, endpoint: Endpoint, body: ApiRequest, draft: Draft) -> Response:
    report_ignored(request, draft.ignored)
    if gateway_of(request).fleet.has_name(draft.model):  # it becomes a metric's label
        note(request, model=draft.model)
    content = [(body, draft)]  # to be handed over, as the response outlives its use
    return WhileConnected(
        lambda send: _Submission(request, endpoint, *content.pop(), send).answer()
    )


@dataclass(frozen=True)
class _Accepted:
    """A request's job, which an earlier request with the same idempotency key may have made."""

    job: StoredJob
    is_stream: bool
    headers: dict[str, str] = field(default_factory=dict)
    feed: Feed | None = None  # if this request is attached to the job


class _Submission:
    def __init__(
        self, request: Request, endpoint: Endpoint, body: ApiRequest, draft: Draft, send: Send
    ) -> None:
        self._request = request
        self._gateway, self._caller = gateway_of(request), caller_of(request)
        self._endpoint, self._body, self._draft = endpoint, body, draft
        self._dialects = dialects_of(request)
        self._as_job = any(map(_RESPOND_ASYNC.search, request.headers.getlist("prefer")))
        self._detached = self._as_job or draft.background
        self._timeout = _timeout(request, self._gateway.settings.job_timeout)
        self._resume_from = Cursor.from_headers(request.headers)
        self._stack = AsyncExitStack()  # holds the feed until the answer has been sent
        self._is_resumable = self._detached or bool(request.headers.get(IDEMPOTENCY_KEY))
        interval = self._gateway.settings.sse_keep_alive_interval
        self._writer = EventWriter(request, send, interval, has_ids=self._is_resumable)
        self._padding = Padding(request, send, interval)

    async def answer(self) -> None:
        if self._draft.stream and not self._as_job:
            # From the start, since images and a missing worker can keep the job from being made.
            await self._writer.serve(self._answer_or_refuse(), self._refusal_event)
        else:
            await self._padding.serve(self._answer_or_refuse())

    def _refusal_event(self, failure: Failure) -> bytes:
        draft = self._draft
        no_job = JobInfo("", 0, draft.model, draft.metadata, draft.options)
        return self._endpoint.open_stream(no_job).interrupt(failure)

    async def _answer_or_refuse(self) -> None:
        try:
            if self._detached and not self._draft.keep_content:
                refuse("keep_content", "must be true for a result that is collected later")
            async with self._stack:
                accepted = await self._accept_or_repeat()
                await self._forget_content()
                await self._reply(accepted)
        except RequestError as error:
            error.failure = self._endpoint.rename_param(error.failure)
            raise

    async def _accept_or_repeat(self) -> _Accepted:
        if idempotency := await read_idempotency(self._request, self._body):
            async with self._gateway.first_copies.turn(self._caller.tenant, idempotency):
                return await self._accept_once(idempotency)
        if self._resume_from:
            refuse(LAST_EVENT_ID, "needs the Idempotency-Key that the stream was started with")
        return await self._accept(None)

    async def _forget_content(self) -> None:
        """SQL has it now, and the request may wait for a long time."""
        del self._body
        self._draft = replace(self._draft, prompts=[], constraint=None, turn=None, recall=None)
        await let_go(self._request.scope)

    async def _accept_once(self, idempotency: Idempotency) -> _Accepted:
        store, wanted = self._gateway.store, (self._caller.tenant, idempotency.key)
        if not (first := await store.read(records.with_idempotency_key, *wanted)):
            if self._resume_from:  # a new job would continue the client's text with another
                message = f"No stream has this Idempotency-Key. Leave out `{LAST_EVENT_ID}`."
                raise RequestError(message, code="stream_not_found", status=404)
            try:
                return await self._accept(idempotency)
            except (Repeated, RequestError) as error:
                # Another gateway may have accepted a copy meanwhile, and so used up a limit.
                if not (first := await store.read(records.with_idempotency_key, *wanted)):
                    if isinstance(error, Repeated):
                        raise RequestError.from_failure(WITHDRAWN) from error
                    raise
        return await self._repeat(first, idempotency)

    async def _prepare(self) -> NewJob:
        gateway, draft = self._gateway, self._draft
        model = await find_model(self._request, draft.model)
        require_task(model, self._endpoint, self._dialects)
        self._outlast_cold_starts(model.name)
        has_files = any(isinstance(each, FileSource) for each in draft.sources)
        if has_files and (model.is_assumed or not self._detached):
            # A small PDF can become many large images, which must not pile up while requests wait.
            # And only a worker can tell whether the model reads images or text.
            model = await self._with_worker(model, Needs(draft.task))
        job = await gateway.builder.prepare(self._endpoint, draft, model, self._caller)
        if job.request.stream and self._as_job and not draft.background:
            refuse("stream", "cannot be combined with `Prefer: respond-async`")
        # A detached job waits in its queue instead, and so does any job of a declared model.
        needs = Needs.of(job.request)
        if not (self._detached or model.is_declared or model.can_serve(needs)):
            model = await self._with_worker(model, needs)  # or its successor
            job = place(structs.replace(job, model=model.name), model)
        return structs.replace(
            job,
            request=traced(job.request, self._request),
            timeout=self._timeout,
            request_id=self._request.scope["request_id"],
            client_request_id=_client_request_id(self._request),
        )

    def _outlast_cold_starts(self, model: str) -> None:
        """A stream has its own way of keeping the connection alive."""
        fleet = self._gateway.fleet
        if not (self._detached or self._draft.stream) and fleet.has_cold_starts(model):
            self._padding.begin_when(partial(fleet.is_cold, model))

    async def _with_worker(self, model: ServedModel, needs: Needs) -> ServedModel:
        if model.can_serve(needs):
            return model
        with self._gateway.metrics.awaiting_worker.labels(model.name).track_inprogress():
            return await self._gateway.fleet.wait_for(model.name, needs)

    async def _accept(self, idempotency: Idempotency | None) -> _Accepted:
        dispatcher, quota, feed = self._gateway.dispatcher, self._caller.quota, None
        async with self._gateway.drain.end.enforced():
            job = await self._prepare()
        if idempotency:
            job = structs.replace(
                job, idempotency_key=idempotency.key, request_digest=idempotency.request
            )
        async with within_storage_limit(self._request, self._endpoint, job, self._detached) as job:
            if self._detached:
                receipt = await dispatcher.submit(job, quota)
            else:
                feed, receipt = await self._stack.enter_async_context(dispatcher.attach(job, quota))
        self._report(job)
        stored = records.just_accepted(job, receipt.created_at)
        return _Accepted(stored, job.request.stream, receipt.headers, feed)

    def _report(self, job: NewJob) -> None:
        self._gateway.metrics.accepted.labels(job.model).inc()
        self._gateway.fleet.recently_used.add(job.model)
        note(self._request, job_id=job.id)
        fields = about(
            job_id=job.id, request_id=job.request_id, model=job.model, key_name=job.key_name
        )
        log.info("Accepted", extra=fields)

    async def _repeat(self, first: StoredJob, idempotency: Idempotency) -> _Accepted:
        """Check that this request is the one that made the job."""
        note(self._request, job_id=first.id)
        store = self._gateway.store
        digest = await store.read(records.request_digest, first.id)
        if not (asked := await store.read(records.read_request, first.id)):
            message = "This Idempotency-Key belongs to a request that is no longer stored."
            raise RequestError(message, code="idempotency_conflict", status=409)
        names = self._gateway.fleet.catalogue.other_names(self._draft.model)
        if not (
            await idempotency.is_repeat_of(digest, names) if digest else self._matches(first, asked)
        ):
            raise key_reused()
        self._outlast_cold_starts(first.model)
        if first.request_id:  # the client may never have seen the first response, which had this id
            self._request.scope["request_id"] = first.request_id
        if self._resume_from and not asked.stream:
            refuse(LAST_EVENT_ID, "goes only with a stream")
        if self._as_job and not first.finished_at:
            await store.write(recovery.keep, first.id)
        if not self._as_job and (asked.stream or not self._detached):
            # A feed reads it again, and could wait for ever for the room that this copy takes.
            first = replace(first, outcome=None)
        return _Accepted(first, asked.stream)

    def _matches(self, first: StoredJob, asked: JobRequest) -> bool:
        """For a job that was stored without a digest."""
        draft = self._draft
        theirs = first.endpoint, first.model, first.options
        is_alike = theirs == (self._endpoint.path, draft.model, draft.options)
        rules = self._endpoint.continuation
        num_instructions = rules.count_instructions(draft.options) if rules else 0
        return is_alike and could_become(draft, asked, num_instructions)

    async def _reply(self, accepted: _Accepted) -> None:
        job, headers, deadline = accepted.job, accepted.headers, self._gateway.drain.end
        if self._as_job:
            location = f"{self._gateway.settings.root_path}/v1/jobs/{job.id}"
            applied = {"location": location, "preference-applied": "respond-async"}
            await self._respond(
                job_json(job, self._dialects, self._caller.admin), 202, headers | applied
            )
        elif accepted.is_stream:
            feed = accepted.feed or self._follow(job, Source.CHECKPOINTS)
            cursor = (self._resume_from or Cursor()) if self._is_resumable else None
            self._writer.headers |= headers
            if accepted.feed:  # the first event names the model, which is open until the job starts
                async with deadline.enforced():
                    await feed.wait_until_readable()
            stream = self._endpoint.open_stream(await self._as_served(job))
            events = EventStream(feed, stream, cursor, self._writer)
            await events.send(deadline, at_once=self._detached)
        elif self._detached:
            await self._respond(body_of(job, self._endpoint), 200, headers)
        else:
            async with deadline.enforced():
                outcome = await (accepted.feed or self._follow(job, Source.OUTCOME)).result()
            body = self._endpoint.respond(await self._as_served(job), outcome)
            await self._respond(body, 200, headers)

    async def _as_served(self, job: StoredJob) -> JobInfo:
        """The job may have been redirected while it waited."""
        if self._gateway.fleet.is_retired(job.model):
            model = await self._gateway.store.read_patiently(retirement.model_of, job.id)
            job = replace(job, model=model or job.model)
        return job_info(job)

    async def _respond(self, body: object, status: int, headers: dict[str, str]) -> None:
        response = JsonResponse(body, status, headers)
        await response(self._request.scope, self._request.receive, self._padding.send)

    def _follow(self, job: StoredJob, source: Source) -> Feed:
        is_transient = job.content == Content.TRANSIENT
        feeds = self._gateway.feeds
        return self._stack.enter_context(feeds.follow(job.id, source, is_transient=is_transient))


def _client_request_id(request: Request) -> str:
    """It never becomes the response's `x-request-id`, since nothing makes it unique."""
    return request.headers.get("x-client-request-id") or request.headers.get("x-request-id", "")


def _timeout(request: Request, longest: float) -> float:
    try:
        seconds = float(request.headers.get("x-job-timeout", longest))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= longest:
        refuse("X-Job-Timeout", f"must be a number of seconds, up to {longest:g} (--job-timeout)")
    return seconds

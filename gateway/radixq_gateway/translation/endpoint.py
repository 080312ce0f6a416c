"""An endpoint translates one kind of request into a job, and the job into its response."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec.structs import replace

from radixq_gateway.translation.draft import Draft, Json
from radixq_gateway.translation.json_pieces import Deferred
from radixq_gateway.translation.limits import check_limits
from radixq_gateway.translation.models import ApiRequest
from radixq_shared.deltas import Delta
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, Outcome, Status, Task
from radixq_shared.settings import RequestLimits

Body = Json | list[Json] | Deferred
_PARAM = re.compile(r"(\w+)(?:\[(\d+)\])?")


@dataclass(frozen=True)
class JobInfo:
    """What a response can say of a job besides its outcome. It is stored with the job."""

    id: str
    created: int
    model: str
    metadata: dict[str, str] = field(default_factory=dict)
    options: Json = field(default_factory=dict)  # as the draft had them


class Stream(Protocol):
    """Formats one job's answer as server-sent events.

    Each `bytes` is exactly one event, and the same deltas must always give the same events.
    """

    def start(self) -> Iterator[bytes]: ...

    def advance(self, delta: Delta) -> Iterator[bytes]: ...

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        """After the last delta. The outcome may be a failure."""

    def interrupt(self, failure: Failure) -> bytes:
        """The last event of a connection that has failed, although the job may go on."""


@dataclass(frozen=True)
class EventSchema:
    """What the `data` of a stream's events can be."""

    json: Any  # a type that pydantic can describe
    sentinel: str | None = None  # the data of a last event that is not JSON


@dataclass(frozen=True)
class ContinuationRules:
    """How an endpoint's jobs continue one another."""

    param: str  # the request's name for `Draft.continues`
    not_stored: Callable[[str], RequestError]  # the error for an id that names no stored job
    # From a job's options, how many of its leading messages later jobs do not inherit.
    count_instructions: Callable[[Json], int]


def _never_streams(job: JobInfo) -> Stream:
    raise TypeError(f"The job {job.id} has no stream.")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    path: str  # stored with each job, so it never changes
    id_prefix: str
    task: Task = Task.GENERATE
    request: type[ApiRequest]
    # Behind the dialect, an error's `param` is a field of the draft, such as `prompts[2]`, `n` or
    # `keep_content`. These are the request's names where they differ, with `{}` for the index.
    params: Mapping[str, str] = field(default_factory=dict)
    body: Callable[[JobInfo, Outcome], Body]  # it makes long lists with `lazy_map`
    body_schema: Any  # a type that pydantic can describe, for /openapi.json
    stream: Callable[[JobInfo], Stream] = _never_streams
    event_schema: EventSchema | None = None
    # Only for an endpoint whose drafts can be `background`: the body until the job has ended,
    # and from the job's options and outcome, the type of a webhook event about its end.
    pending_body: Callable[[JobInfo, Status], Json] | None = None
    webhook_event: Callable[[Json, Outcome], str | None] | None = None
    continuation: ContinuationRules | None = None  # if its drafts can have `continues`
    # If its drafts can have a `turn`: from a job's id, the turn's options and the job's outcome,
    # the items that the reply adds to the conversation.
    reply_items: Callable[[str, Json, Outcome], list[Json]] | None = None
    # A job's options if its content turns out not to be kept, for a body that says whether it is.
    unstored_options: Callable[[Json], Json] = dict

    def draft(self, request: ApiRequest, limits: RequestLimits) -> Draft:
        return self.within_limits(request.draft(), limits)

    def within_limits(self, draft: Draft, limits: RequestLimits) -> Draft:
        rules = self.continuation
        try:
            check_limits(draft, rules.count_instructions(draft.options) if rules else 0, limits)
        except RequestError as error:
            error.failure = self.rename_param(error.failure)
            raise
        return draft

    def respond(self, job: JobInfo, outcome: Outcome) -> Body:
        if outcome.is_large:
            return Deferred(lambda: self.body(job, self.rename_in(outcome)))
        return self.body(job, self.rename_in(outcome))

    def open_stream(self, job: JobInfo) -> Stream:
        return _RenamingStream(self.stream(job), self)

    def rename_in(self, outcome: Outcome) -> Outcome:
        if outcome.error is None:
            return outcome
        return replace(outcome, error=self.rename_param(outcome.error))

    def rename_param(self, failure: Failure) -> Failure:
        """A failure from behind the dialect, with the name that the request uses."""
        match = _PARAM.fullmatch(failure.param or "")
        if not match or match[1] not in self.params:
            return failure
        template = self.params[match[1]]
        param = template.format(match[2]) if match[2] else template.removesuffix("[{}]")
        message = failure.message.replace(f"`{failure.param}`", f"`{param}`")
        return replace(failure, param=param, message=message)


@dataclass
class _RenamingStream:
    """An endpoint's stream, which gets a worker's refusal with the request's name in it."""

    stream: Stream
    endpoint: Endpoint

    def start(self) -> Iterator[bytes]:
        return self.stream.start()

    def advance(self, delta: Delta) -> Iterator[bytes]:
        return self.stream.advance(delta)

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        return self.stream.finish(self.endpoint.rename_in(outcome))

    def interrupt(self, failure: Failure) -> bytes:
        return self.stream.interrupt(failure)

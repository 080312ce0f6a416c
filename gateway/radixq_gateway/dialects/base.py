"""What a dialect is given, and what it must provide."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, model_validator

from radixq_shared.deltas import Delta
from radixq_shared.jobs import TUNABLE_OPTIONS, Failure, ImageRef, JobRequest, Outcome
from radixq_shared.settings import RequestLimits

Json = dict[str, Any]

MAX_FIELDS = 256


@dataclass(frozen=True)
class ImageSource:
    """An image as a request names it. `param` says where, for error messages."""

    url: str
    detail: Literal["low", "auto"]
    param: str


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A job whose images have yet to be fetched. `build` takes one reference for each of them."""

    model: str
    build: Callable[[Iterator[ImageRef]], JobRequest]
    images: list[ImageSource] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    options: Json = field(default_factory=dict)  # stored, and handed back in the `Heading`
    open_options: frozenset[str] = frozenset()  # of `Sampling`, which the model's defaults fill
    keep_content: bool = True
    cache_key: str = ""  # the client's name for the prefix that related requests share
    background: bool = False  # answer at once, and run the job detached
    continues: str | None = None  # the id of a job whose conversation comes first
    continues_param: str = ""  # the request's name for `continues`, for error messages
    num_instructions: int = 0  # leading messages that apply to this turn only


@dataclass(frozen=True)
class Heading:
    """All that is known of a job when its answer is worded, which may be days later."""

    id: str
    created: int
    model: str
    metadata: dict[str, str] = field(default_factory=dict)
    options: Json = field(default_factory=dict)

    def json(self, kind: str) -> Json:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}


class Stream(Protocol):
    """Words one answer as server-sent events. The same deltas always give the same events."""

    def start(self) -> Iterator[bytes]: ...

    def advance(self, delta: Delta) -> Iterator[bytes]: ...

    def finish(self, outcome: Outcome) -> Iterator[bytes]:
        """After the last delta. The outcome may be a failure."""

    def interrupt(self, failure: Failure) -> bytes:
        """The last event of a connection that has failed, although the job may go on."""


class Strict(BaseModel):
    """A null means the default. An unknown field is an error: it might have changed the answer."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if len(data) > MAX_FIELDS:  # each unknown one would cost an error of its own
            raise ValueError(f"it has more than {MAX_FIELDS} fields")
        return {name: value for name, value in data.items() if value is not None}


def open_options(request: BaseModel) -> frozenset[str]:
    """The sampling options that a model may have defaults for, and that the client left out."""
    return TUNABLE_OPTIONS - request.model_fields_set


class ApiRequest(Strict):
    @abstractmethod
    def draft(self, limits: RequestLimits) -> Draft: ...


def _never_streams(heading: Heading) -> Stream:
    raise TypeError(f"The job {heading.id} has no stream.")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    endpoint: str
    id_prefix: str
    request: type[ApiRequest]
    body: Callable[[Heading, Outcome], Json | list[Json]]  # for `json_pieces`
    stream: Callable[[Heading], Stream] = _never_streams

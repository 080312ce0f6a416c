"""What a dialect is given, and what it must provide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from radixq_shared.jobs import ImageRef, JobRequest, Outcome
from radixq_shared.messages import Delta

Json = dict[str, Any]


@dataclass(frozen=True)
class ImageSource:
    """An image as a request names it. `param` says where, for error messages."""

    url: str
    detail: Literal["low", "auto"]
    param: str


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A job whose images have yet to be fetched. `build` takes one reference for each of them."""

    endpoint: str
    id_prefix: str
    model: str
    build: Callable[[Iterator[ImageRef]], JobRequest]
    images: list[ImageSource] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    keep_content: bool = True


@dataclass(frozen=True)
class Heading:
    """What every body and chunk of one answer begins with."""

    id: str
    created: int
    model: str

    def json(self, kind: str) -> Json:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}


class Dialect(Protocol):
    """A validated request, which also knows how to word its answer."""

    def draft(self) -> Draft: ...

    def body(self, heading: Heading, outcome: Outcome) -> Json: ...

    def chunks(self, heading: Heading, delta: Delta) -> Iterator[Json]: ...

    def last_chunks(self, heading: Heading, outcome: Outcome) -> Iterator[Json]: ...

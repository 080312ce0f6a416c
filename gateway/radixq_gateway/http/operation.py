"""What a route declares about itself, beyond what FastAPI reads from its signature."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

from radixq_gateway.auth.permissions import Access
from radixq_gateway.translation.endpoint import EventSchema

Handler = TypeVar("Handler", bound=Callable[..., Any])

_ATTRIBUTE = "operation"


@dataclass(frozen=True)
class Operation:
    """A decorator for a route's function or a mounted app. Types serve only /openapi.json."""

    access: Access
    _: KW_ONLY
    takes: Any = None
    returns: Any = None
    also_returns: Mapping[int, Any] = field(default_factory=dict)  # by status
    streams: EventSchema | None = None
    ignored_query: Collection[str] = ()  # parameters that clients send, and that narrow nothing
    query_maps: Collection[str] = ()  # each of these is given as `name[KEY]=VALUE`

    def __call__(self, handler: Handler) -> Handler:
        setattr(handler, _ATTRIBUTE, self)
        return handler


_UNDECLARED = Operation(Access.ADMIN)


def operation_of(handler: object) -> Operation:
    operation: Operation = getattr(handler, _ATTRIBUTE, _UNDECLARED)
    return operation

"""A dialect is one vendor's API. This is all that the rest of the gateway knows about it."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import Endpoint
from radixq_shared.jobs import Failure, Task
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Store
from radixq_shared.store.erasure.of_end_users import EndUser
from radixq_shared.store.task_schedule import TaskKind
from radixq_shared.store.tenants.webhooks import EndEvents

if TYPE_CHECKING:  # commands that only read jobs start faster without it
    from fastapi import APIRouter

TaskStep = Callable[[str], Awaitable[float | None]]  # see `tasks`
OpenTask = Callable[[Store, RequestLimits, "Dialects"], AbstractAsyncContextManager[TaskStep]]
# Erases an end user's lines from a dialect's files. Returns the ids of their jobs and files.
EraseFromFiles = Callable[[Store, EndUser], Awaitable[tuple[list[str], set[str]]]]


@dataclass(frozen=True)
class KeyHeader:
    """A header that carries the API key, after the `scheme` if there is one."""

    name: str
    scheme: str = ""

    def key_in(self, headers: Mapping[str, str]) -> str:
        value = headers.get(self.name, "").strip()
        if not self.scheme:
            return value
        scheme, _, key = value.partition(" ")
        return key.strip() if scheme.lower() == self.scheme.lower() else ""

    @property
    def example(self) -> str:
        return " ".join(filter(None, [f"{self.name}:", self.scheme, "KEY"]))


BEARER = KeyHeader("Authorization", "Bearer")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    endpoints: Sequence[Endpoint]
    routers: Sequence["APIRouter"]  # each route's `Operation` says who may call it
    error_body: Callable[[Failure], Json]
    error_schema: Any
    key_headers: Sequence[KeyHeader] = (BEARER,)  # the first that has a key counts
    request_id_header: str | None = None  # if its clients do not read `x-request-id`
    checks_query: bool = True  # whether a route refuses query parameters that it does not declare
    ignored_query: Collection[str] = ()  # those that clients add to any request
    job_id_params: Collection[str] = ()  # path parameters that the log records as `job_id`
    tasks: Mapping[TaskKind, OpenTask] = field(default_factory=dict)
    erase_from_files: EraseFromFiles | None = None

    def keys_in(self, headers: Mapping[str, str]) -> list[str]:
        return [key for header in self.key_headers if (key := header.key_in(headers))]


class Dialects:
    """The dialects that a gateway speaks. radixq's own routes follow the `default` one."""

    def __init__(self, default: Dialect, *others: Dialect) -> None:
        self.default = default
        self._all = (default, *others)
        endpoints = [endpoint for dialect in self for endpoint in dialect.endpoints]
        self.endpoints: Mapping[str, Endpoint] = {each.path: each for each in endpoints}
        if len(self.endpoints) < len(endpoints):
            raise ValueError("Two endpoints have the same path.")
        self.end_events: EndEvents = {e.path: e.webhook_event for e in endpoints if e.webhook_event}

    def __iter__(self) -> Iterator[Dialect]:
        return iter(self._all)

    def paths_for(self, task: Task, beside: Endpoint) -> list[str]:
        """The endpoints for a task in the dialect of `beside`, or else in the default one."""
        own = (dialect for dialect in self if beside in dialect.endpoints)
        for dialect in (*own, self.default):
            if paths := [each.path for each in dialect.endpoints if each.task == task]:
                return paths
        return []

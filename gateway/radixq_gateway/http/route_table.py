"""The dialect and the operation of each route, for use before the router has run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from fastapi import FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.routing import Match
from starlette.types import Scope

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialect import Dialect, Dialects
from radixq_gateway.http.operation import Operation, operation_of


@dataclass(frozen=True)
class Entry:
    route: RouteContext
    dialect: Dialect
    operation: Operation

    @property
    def is_fixed(self) -> bool:
        return "{" not in (self.route.path or "")


class RouteTable:
    def __init__(self, app: FastAPI, dialects: Dialects) -> None:
        self._default = dialects.default
        owners = {
            (route.path, route.endpoint): dialect
            for dialect in dialects
            for router in dialect.routers
            for route in iter_route_contexts(router.routes)
        }

        def entry(route: RouteContext) -> Entry:
            if route.path == app.openapi_url:  # FastAPI's own route
                return Entry(route, self._default, Operation(Access.CLIENT))
            dialect = owners.get((route.path, route.endpoint), self._default)
            handler = route.endpoint or route.app  # a mount has only an app
            return Entry(route, dialect, operation_of(handler))

        self._entries = [entry(route) for route in iter_route_contexts(app.routes)]
        # Most requests are for a path without parameters, so those are matched in advance.
        self._fixed = {
            (method, path): self._search({"type": "http", "method": method, "path": path})
            for route in iter_route_contexts(app.routes)
            if (path := route.path) and "{" not in path
            for method in route.methods or ()
        }

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def match(self, scope: Scope) -> Entry | None:
        """The route that the router will choose. Without one, it answers 404 or 405."""
        return self._fixed.get((scope["method"], scope["path"])) or self._search(scope)

    def has_public_path(self, scope: Scope) -> bool:
        """For a request without a route: whether a public route would take another method."""
        public = (entry for entry in self._entries if entry.operation.access is Access.PUBLIC)
        return any(entry.route.matches(scope)[0] is Match.PARTIAL for entry in public)

    def nearest_dialect(self, path: str) -> Dialect:
        """For a request without a route: the dialect whose paths begin most like its own."""
        segments = path.split("/")

        def closeness(entry: Entry) -> tuple[int, bool]:
            pairs = zip(segments, (entry.route.path or "").split("/"), strict=False)
            shared = takewhile(lambda pair: pair[0] == pair[1], pairs)
            return len(list(shared)), entry.dialect is self._default

        return max(self._entries, key=closeness).dialect

    def _search(self, scope: Scope) -> Entry | None:
        for entry in self._entries:
            if entry.route.matches(scope)[0] is Match.FULL:
                return entry
        return None

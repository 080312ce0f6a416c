"""Serving a route whose path has a slash added to its end."""

from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.http.route_table import Entry, RouteTable


class TrailingSlash:
    """Removes the slash. Behind a proxy, a redirect would name the wrong place."""

    def __init__(self, app: ASGIApp, routes: RouteTable) -> None:
        self._app = app
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].endswith("/"):
            without = {"path": scope["path"].rstrip("/"), "raw_path": None}
            if (entry := self._routes.match({**scope, **without})) and self._is_meant(entry, scope):
                scope.update(without)
        await self._app(scope, receive, send)

    def _is_meant(self, entry: Entry, scope: Scope) -> bool:
        """The slash stays if a route ends in it, or if it ends a value, such as a folder's name."""
        other = self._routes.match(scope)
        return other is None or (other is not entry and not other.is_fixed)

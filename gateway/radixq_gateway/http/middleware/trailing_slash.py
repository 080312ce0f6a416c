"""Serving a route whose path has a slash added to its end."""

from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.http.route_table import RouteTable


class TrailingSlash:
    """Removes the slash. Behind a proxy, a redirect would name the wrong place."""

    def __init__(self, app: ASGIApp, routes: RouteTable) -> None:
        self._app = app
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].endswith("/") and not self._routes.match(scope):
            without = {"path": scope["path"].rstrip("/"), "raw_path": None}
            if self._routes.match({**scope, **without}):
                scope.update(without)
        await self._app(scope, receive, send)

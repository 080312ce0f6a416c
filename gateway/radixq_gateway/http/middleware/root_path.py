"""Serving under --root-path, whether or not a proxy has removed it."""

from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.http.route_table import RouteTable


class RootPath:
    """Removes the prefix, so that routes, permissions and stored digests all see one path.

    It is kept as the scope's `path_prefix`. ASGI's `root_path` would have to stay in the path.
    """

    def __init__(self, app: ASGIApp, routes: RouteTable, prefix: str) -> None:
        self._app = app
        self._routes = routes
        self._prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path_prefix"] = self._prefix
        if f"{scope['path']}/".startswith(f"{self._prefix}/"):
            inner = {"path": scope["path"].removeprefix(self._prefix) or "/", "raw_path": None}
            # Routes may begin like the prefix, and the proxy may have removed it already.
            if self._routes.match({**scope, **inner}) or not self._routes.match(scope):
                scope.update(inner)
        await self._app(scope, receive, send)

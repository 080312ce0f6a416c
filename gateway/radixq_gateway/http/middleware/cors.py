"""Letting pages on --allowed-origins call the gateway and read its answers."""

from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class Cors(CORSMiddleware):
    """A key travels in a header, so cookies are not allowed, and the wildcards are valid."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],  # each SDK adds its own
            expose_headers=["*"],
            allow_private_network=True,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if self.is_allowed_origin(headers.get("origin", "")):
            await super().__call__(scope, receive, send)
        else:  # even a preflight goes on, to the refusal that names the flag
            await self.simple_response(scope, receive, send, headers)

"""The console's routes show everyone's content, so no cache may keep what they answer."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute


class PrivateRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_privately(request: Request) -> Response:
            response = await handle(request)
            response.headers["cache-control"] = "no-store"
            return response

        return handle_privately

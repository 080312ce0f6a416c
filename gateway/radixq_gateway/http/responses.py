"""Responses, including those that last for as long as their client stays."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from radixq_gateway.translation.json_pieces import json_pieces
from radixq_shared.jobs import Failure

INTERNAL_ERROR = Failure(500, "internal_error", "The gateway failed on this request; see its log.")


class JsonResponse(Response):
    """A body of several pieces is sent as it is made, with the event loop turning in between."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        self._pieces = json_pieces(content)
        return next(self._pieces)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (second := next(self._pieces, None)) is None:
            await super().__call__(scope, receive, send)
            return
        del self.headers["content-length"]
        status, headers = self.status_code, self.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        for piece in chain([self.body, second], self._pieces):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body"})


class WhileConnected(Response):
    """Answers through a function, which is cancelled if the client goes away."""

    def __init__(self, answer: Callable[[Send], Awaitable[None]]) -> None:
        super().__init__()
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.ensure_future(self._answer(send))
        watching = asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([answering, watching], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            watching.cancel()


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass

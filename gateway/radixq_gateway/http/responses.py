"""Responses, including those that last for as long as their client stays."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from radixq_gateway.translation.json_pieces import PIECE_BYTES, Outline, in_pieces
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.jobs import Failure

INTERNAL_ERROR = Failure(500, "internal_error", "The gateway failed on this request; see its log.")


class JsonResponse(Response):
    """A body that has `Deferred` values is made in another thread, and sent as it is made."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        self._outline = Outline.of(content)
        return self._outline.json

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._outline.gaps:
            await WhileConnected(partial(self._send_in_pieces, scope))(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    async def _send_in_pieces(self, scope: Scope, send: Send) -> None:
        pieces = in_pieces(self._outline.fragments())
        if len(piece := await next_piece(scope, pieces)) < PIECE_BYTES:
            self.headers["content-length"] = str(len(piece))
        else:
            del self.headers["content-length"]
        status, headers = self.status_code, self.raw_headers
        await send({"type": "http.response.start", "status": status, "headers": headers})
        while len(piece) >= PIECE_BYTES:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            piece = await next_piece(scope, pieces)
        await send({"type": "http.response.body", "body": piece})


async def next_piece(scope: Scope, pieces: Iterator[bytes]) -> bytes:
    """Made in the pool that the gateway's tenants share."""
    pool: FairExecutor = scope["app"].state.render_pool
    return await pool.run(scope["user"].tenant, pieces.__next__)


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

"""Reading a JSON body, in one place for every route."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from radixq_shared.errors import RequestError, first_line

BODIES_PER_TURN = 8


def parse_json(body: bytes) -> Any:
    try:
        try:
            return msgspec.json.decode(body)
        except ValueError:
            # The slower parser also takes a byte order mark, UTF-16 and half a surrogate pair.
            # No database or tokenizer takes that half, so it becomes U+FFFD.
            text = json.dumps(json.loads(body), ensure_ascii=False)
            return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except RecursionError:
        raise RequestError("The body is nested too deeply.", code="invalid_json") from None
    except ValueError as error:
        message = f"The body is not valid JSON: {first_line(error)}."
        raise RequestError(message, code="invalid_json") from error


async def read_body(request: Request, limit: int) -> bytes:
    too_large = RequestError(
        f"The body is larger than the limit of {limit} bytes.", code="body_too_large", status=413
    )
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise too_large
    return bytes(body)


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._body, self._value = body, parse_json(body)
        # `curl -d` calls everything a form.
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"

    async def json(self) -> Any:
        return self._value


class JsonRoute(APIRoute):
    """Gives FastAPI a body that is bounded, and is read as JSON whatever type it claims."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        turn = asyncio.Semaphore(BODIES_PER_TURN)

        async def handle(request: Request) -> Response:
            limit = request.app.state.gateway.settings.max_body_bytes
            body = await read_body(request, limit)
            # A burst is parsed a few at a time, with the event loop turning in between. Otherwise
            # its first job could not leave, nor any stream move, until its last had been read.
            async with turn:
                await asyncio.sleep(0)
                return await handler(_ParsedRequest(request, body))

        return handle if self.body_field else handler

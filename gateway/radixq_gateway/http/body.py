"""Reading a body, which is bounded, and is taken for JSON whatever type it claims."""

import asyncio
from collections.abc import AsyncGenerator

from fastapi import Request

from radixq_gateway.drain import Deadline
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.translation.parsing import Model, Validated, parse_json, validate
from radixq_shared.errors import RequestError
from radixq_shared.settings import RequestLimits

BODIES_PER_TURN = 8
LARGE_BODY_BYTES = 1 << 20


async def bounded_stream(request: Request, limit: int, flag: str) -> AsyncGenerator[bytes, None]:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        message = "The body must not be compressed."
        raise RequestError(message, code="unsupported_encoding", status=415)
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit, flag)
    size = 0
    async for piece in request.stream():
        if (size := size + len(piece)) > limit:
            raise _too_large(limit, flag)
        yield piece


def _too_large(limit: int, flag: str) -> RequestError:
    message = f"The body is larger than the limit of {limit} bytes ({flag})."
    return RequestError(message, code="body_too_large", status=413)


class BodyReader:
    def __init__(self, limits: RequestLimits, deadline: Deadline) -> None:
        self._deadline = deadline
        self._limits = limits
        self._turn = asyncio.Semaphore(BODIES_PER_TURN)
        self._large_turn = asyncio.Lock()

    async def read(self, request: Request, kind: type[Model]) -> Model:
        pieces = bounded_stream(request, self._limits.max_body_bytes, "--max-body-bytes")
        async with self._deadline.enforced():
            body = b"".join([piece async for piece in pieces])
        parsed, ignored = await self._parse_in_turn(body, kind)
        report_ignored(request, ignored)
        return parsed

    async def _parse_in_turn(self, body: bytes, kind: type[Model]) -> Validated[Model]:
        if len(body) > LARGE_BODY_BYTES:
            async with self._large_turn:
                return await asyncio.to_thread(self._parse, body, kind)
        # A burst is parsed a few at a time, with the event loop turning in between. Otherwise its
        # first job could not leave, nor any stream move, until its last had been read.
        async with self._turn:
            await asyncio.sleep(0)
            return self._parse(body, kind)

    def _parse(self, body: bytes, kind: type[Model]) -> Validated[Model]:
        return validate(kind, parse_json(body, self._limits), self._limits)

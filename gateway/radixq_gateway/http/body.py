"""Reading a body, which is bounded, and is taken for JSON whatever type it claims."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from fastapi import Request

from radixq_gateway.drain import Deadline
from radixq_gateway.fair_budget import FairBudget
from radixq_gateway.http.ignored_fields import report_ignored
from radixq_gateway.http.middleware.holdings import hold
from radixq_gateway.translation.parsing import Model, Validated, most_values, parse_json, validate
from radixq_shared.errors import RequestError
from radixq_shared.settings import RequestLimits

BODIES_PER_TURN = 8
LARGE_BODY_BYTES = 1 << 20
LARGEST_BODIES_AT_ONCE = 4  # of --max-body-bytes. One tenant gets two.
FULLEST_BODIES_AT_ONCE = 2.5  # of --max-json-values. One tenant gets one.
SECONDS_PER_MIB = 60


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


def may_be_large(request: Request) -> bool:
    length = request.headers.get("content-length")
    return int(length) > LARGE_BODY_BYTES if length else "transfer-encoding" in request.headers


class BodyReader:
    """Large bodies wait for their part of two budgets: of bytes, and of the values in them."""

    def __init__(self, limits: RequestLimits, deadline: Deadline) -> None:
        self._deadline = deadline
        self._limits = limits
        self._turn = asyncio.Semaphore(BODIES_PER_TURN)
        self._large_turn = asyncio.Lock()
        self._bytes = FairBudget(LARGEST_BODIES_AT_ONCE * limits.max_body_bytes)
        self._values = FairBudget(int(FULLEST_BODIES_AT_ONCE * limits.max_json_values))

    async def read(self, request: Request, kind: type[Model]) -> Model:
        async with self._deadline.enforced():
            body = await self._receive(request)
            if len(body) > LARGE_BODY_BYTES:
                values = await asyncio.to_thread(most_values, body, self._limits)
                await hold(request, self._values, values)
        parsed, ignored = await self._parse_in_turn(body, kind)
        report_ignored(request, ignored)
        return parsed

    async def _receive(self, request: Request) -> bytearray:
        limit, body = self._limits.max_body_bytes, bytearray()
        pieces = bounded_stream(request, limit, "--max-body-bytes")
        async for piece in pieces:
            body += piece
            if len(body) > LARGE_BODY_BYTES:
                await hold(request, self._bytes, int(request.headers.get("content-length", limit)))
                await _receive_rest(pieces, body)
        return body

    async def _parse_in_turn(self, body: bytearray, kind: type[Model]) -> Validated[Model]:
        if len(body) > LARGE_BODY_BYTES:
            async with self._large_turn:
                return await asyncio.to_thread(self._parse, body, kind)
        # A burst is parsed a few at a time, with the event loop turning in between. Otherwise its
        # first job could not leave, nor any stream move, until its last had been read.
        async with self._turn:
            await asyncio.sleep(0)
            return self._parse(body, kind)

    def _parse(self, body: bytearray, kind: type[Model]) -> Validated[Model]:
        return validate(kind, parse_json(body, self._limits), self._limits)


async def _receive_rest(pieces: AsyncIterator[bytes], body: bytearray) -> None:
    """A client that stalls or trickles would keep its part of the budget from others."""
    try:
        async with asyncio.timeout(SECONDS_PER_MIB) as timeout:
            goal = len(body) + (1 << 20)
            async for piece in pieces:
                body += piece
                if len(body) >= goal:
                    goal = len(body) + (1 << 20)
                    timeout.reschedule(asyncio.get_running_loop().time() + SECONDS_PER_MIB)
    except TimeoutError:
        message = f"Less than 1 MiB of the body came in {SECONDS_PER_MIB} s."
        raise RequestError(message, code="incomplete_body", status=408) from None

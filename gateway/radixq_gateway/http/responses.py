"""Responses, including the one that runs a job for as long as its client stays."""

import asyncio
import logging
from collections.abc import Iterable
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from radixq_gateway.attachment import Attachment
from radixq_gateway.dialects.base import Dialect, Heading, Json
from radixq_gateway.dialects.parameters import error_body
from radixq_gateway.gateway import Gateway
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure

log = logging.getLogger(__name__)

INTERNAL_ERROR = Failure(500, "internal_error", "The gateway failed on this request; see its log.")

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
)


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class AttachedResponse(Response):
    """Nothing is sent before the first token, so even a worker's refusal gets its real status."""

    def __init__(self, gateway: Gateway, dialect: Dialect) -> None:
        super().__init__()
        self._gateway = gateway
        self._dialect = dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer(scope, receive, send))
        watching = asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([answering, watching], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            watching.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        job = await self._gateway.prepare(self._dialect.draft())
        async with self._gateway.dispatcher.attach(job) as (attachment, created_at):
            heading = Heading(job.id, int(created_at.timestamp()), job.model)
            if job.request.stream:
                await self._stream(attachment, heading, send)
            else:
                body = self._dialect.body(heading, await attachment.completion())
                await JsonResponse(body)(scope, receive, send)

    async def _stream(self, attachment: Attachment, heading: Heading, send: Send) -> None:
        dialect, deltas = self._dialect, await attachment.next_deltas()
        await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS]})
        try:
            while deltas:
                data = _events(chunk for d in deltas for chunk in dialect.chunks(heading, d))
                if data:
                    await send({"type": "http.response.body", "body": data, "more_body": True})
                deltas = await attachment.next_deltas()
            last = _events(dialect.last_chunks(heading, await attachment.completion()))
        except RequestError as error:  # the SDK would take a silent close for success
            last = _events([error_body(error.failure)])
        except Exception:
            log.exception("The stream of job %s failed", attachment.job_id)
            last = _events([error_body(INTERNAL_ERROR)])
        await send({"type": "http.response.body", "body": last + b"data: [DONE]\n\n"})


def _events(chunks: Iterable[Json]) -> bytes:
    return b"".join([b"data: %b\n\n" % msgspec.json.encode(chunk) for chunk in chunks])


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass

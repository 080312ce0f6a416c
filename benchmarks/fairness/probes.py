"""The short requests that are timed. Each is new to every cache."""

import asyncio
import base64
import io
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import msgspec
from PIL import Image

from benchmarks.fairness.bench import CHAT, COMPLETIONS, Client, body, fresh_tokens, said

PROMPT_TOKENS, ANSWER_TOKENS = 32, 16

Probe = Callable[[], Awaitable[object]]


def image_part(picture: Image.Image, detail: str) -> dict[str, object]:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": detail}}


async def short_request(client: Client, detached: bool = False) -> None:
    data = body(prompt=fresh_tokens(PROMPT_TOKENS), max_tokens=ANSWER_TOKENS)
    await client.ask(COMPLETIONS, data, detached)


@asynccontextmanager
async def text(client: Client) -> AsyncIterator[Probe]:
    yield partial(short_request, client)


@asynccontextmanager
async def picture(client: Client) -> AsyncIterator[Probe]:
    async def probe() -> None:
        noise = image_part(Image.frombytes("RGB", (64, 64), os.urandom(3 * 64 * 64)), "low")
        await client.ask(CHAT, body(messages=said([noise]), max_tokens=ANSWER_TOKENS))

    yield probe


@asynccontextmanager
async def webhook(client: Client) -> AsyncIterator[Probe]:
    """The short request as an asynchronous job, until its end is announced."""
    async with endpoint(client, answers=True) as deliveries:

        async def probe() -> None:
            await short_request(client, detached=True)
            await deliveries.get()

        yield probe


@asynccontextmanager
async def endpoint(client: Client, answers: bool) -> AsyncIterator[asyncio.Queue[None]]:
    """A loopback server that is told of the client's completed jobs."""
    deliveries: asyncio.Queue[None] = asyncio.Queue()

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, EOFError, asyncio.CancelledError):
            await reader.readuntil(b"\r\n\r\n")
            deliveries.put_nowait(None)
            if answers:
                writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
            await reader.read()

    with closing(await asyncio.start_server(receive, "127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        wanted = {"name": "benchmark", "url": url, "event_types": ["job.completed"]}
        made = await client.ask("/v1/webhook_endpoints", msgspec.json.encode(wanted))
        try:
            yield deliveries
        finally:
            await client.http.delete(f"/v1/webhook_endpoints/{made['id']}")

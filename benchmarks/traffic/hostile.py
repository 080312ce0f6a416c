"""Requests that cost as much as they can. Each may fail only in the ways that it names."""

import asyncio
import json
from collections.abc import AsyncIterator

from benchmarks.stand_in.language import DIE
from benchmarks.traffic.chats import CHAT, chat_body, image_part, read_stream, take_body
from benchmarks.traffic.client import Client
from benchmarks.traffic.records import Record

_TOO_LONG = ("context_length_exceeded", "limit_exceeded")
_MEGABYTE = b"1,2,3,4,5 " * 100_000


async def poison(client: Client, marker: bytes) -> Record:
    """It crashes or hangs every engine that runs it, or kills every worker."""
    async with client.recording("poison") as record:
        record.is_poison = True
        record.excuses = ("worker_died" if marker == DIE else "engine_crashed",)
        await read_stream(client, record, chat_body(client, record, marker.decode(), is_heavy=True))
    return record


async def huge_prompt(client: Client, megabytes: int) -> Record:
    async with client.recording("huge prompt") as record:
        record.is_poison, record.excuses = True, _TOO_LONG
        start, end = json.dumps(chat_body(client, record, "<text>")).encode().split(b"<text>")
        parts = [start, *[_MEGABYTE] * megabytes, end]

        async def body() -> AsyncIterator[bytes]:
            for part in parts:
                yield part

        headers = {"content-type": "application/json", "content-length": str(sum(map(len, parts)))}
        take_body(record, await client.post(record, CHAT, data=body(), headers=headers))
    return record


async def many_choices(client: Client, tokens: int) -> Record:
    async with client.recording("many choices", tokens) as record:
        body = chat_body(client, record, is_heavy=True) | {"n": 128, "logprobs": True}
        take_body(record, await client.post(record, CHAT, json=body))
    return record


async def flat_images(client: Client) -> Record:
    """Eight PNGs of 64 megapixels, in well under a megabyte."""
    images = await asyncio.to_thread(lambda: [image_part(shade, 8000) for shade in range(8)])
    async with client.recording("flat images") as record:
        record.excuses = ("limit_exceeded",)
        body = chat_body(client, record)
        body["messages"][-1]["content"][:0] = images
        take_body(record, await client.post(record, CHAT, json=body))
    return record

"""Chat completions: plain, streamed, detached and in batches."""

import asyncio
import base64
import io
import json
import socket
import time
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import aiohttp
from PIL import Image

from benchmarks.traffic.client import (
    LOST_CONNECTION,
    PATIENCE_SECONDS,
    Client,
    Ended,
    Json,
    Reply,
    check,
    end_stream,
    fail,
)
from benchmarks.traffic.records import Fate, Record

CHAT = "/v1/chat/completions"
STALLED_CHOICES = 12


async def plain(client: Client) -> Record:
    async with client.recording("plain") as record:
        take_body(record, await client.post(record, CHAT, json=chat_body(client, record)))
    return record


async def repeated(client: Client) -> Record:
    """A plain call that is sent twice with one Idempotency-Key. The second answer is recorded."""
    async with client.recording("repeated") as record:
        request = {"json": chat_body(client, record), "headers": {"idempotency-key": record.tag}}
        first = await client.post(record, CHAT, **request)
        second = await client.post(record, CHAT, **request)
        if first["choices"] != second["choices"]:
            fail(record, {"code": "another answer the second time"})
        take_body(record, second)
    return record


async def repeated_stream(client: Client) -> Record:
    """A stream that is read twice with one Idempotency-Key, as the first release allows too."""
    async with client.recording("repeated stream") as record:
        body = chat_body(client, record) | {"stream": True}
        headers, answers = {"idempotency-key": record.tag}, []
        for _ in range(2):
            record.texts.clear()
            async with client.stream(record, "POST", CHAT, json=body, headers=headers) as events:
                async for event in events:
                    _take_chunk(record, event.data)
            answers.append(dict(record.texts))
        if answers[0] != answers[1]:
            fail(record, {"code": "another answer the second time"})
        record.fate = Fate.ANSWERED
    return record


async def stream(client: Client, tokens: int = 0) -> Record:
    async with client.recording("stream", tokens) as record:
        await read_stream(client, record, chat_body(client, record, is_heavy=bool(tokens)))
    return record


async def read_stream(client: Client, record: Record, body: Json) -> None:
    async with client.stream(record, "POST", CHAT, json=body | {"stream": True}) as events:
        async for event in events:
            _take_chunk(record, event.data)
    record.fate = Fate.ANSWERED


async def stalled(client: Client, tokens: int, seconds: float) -> Record:
    """A stream whose client reads nothing for so many seconds."""
    async with client.recording("stalled stream", tokens) as record:
        body = chat_body(client, record, is_heavy=True) | {"stream": True, "n": STALLED_CHOICES}
        url = client.choose_gateway(record)
        reply = await asyncio.to_thread(_read_late, url, client.headers, body, seconds)
        check(record, reply)
        for line in reply.body.decode().splitlines():
            if line.startswith("data: {"):
                _take_chunk(record, json.loads(line.removeprefix("data: ")))
        record.fate = Fate.ANSWERED
    return record


async def impatient(client: Client) -> Record:
    """A stream whose client hangs up at the first text."""
    async with client.recording("impatient") as record:
        body = chat_body(client, record) | {"stream": True}
        async with client.stream(record, "POST", CHAT, json=body) as events:
            async for event in events:
                _take_chunk(record, event.data)
                if any(record.texts.values()):
                    break
        record.fate = Fate.LEFT
    return record


async def detached(client: Client, tokens: int = 0, collect: bool = True) -> Record:
    async with client.recording("detached", tokens) as record:
        body = chat_body(client, record, is_heavy=bool(tokens))
        job = await client.post(record, CHAT, json=body, headers={"prefer": "respond-async"})
        record.job_id, record.fate = job["id"], Fate.ACCEPTED
        while collect and not job["result"]:
            job = (await client.get(record, f"/v1/jobs/{job['id']}?wait=20")).json()
            if job["error"]:
                fail(record, job["error"])
        if collect:
            take_body(record, job["result"])
    return record


async def batch(client: Client, size: int = 20) -> Record:
    """Each line has a record of its own. The batch's record is not among the client's."""
    lines = {(line := client.new_record("batch line")).tag: line for _ in range(size)}
    data = "\n".join(
        json.dumps(
            {"custom_id": tag, "method": "POST", "url": CHAT, "body": chat_body(client, line)}
        )
        for tag, line in lines.items()
    )
    whole = Record("", "batch", 0)
    with suppress(*LOST_CONNECTION, Ended):
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", data, filename="lines.jsonl")
        file = await client.post(whole, "/v1/files", data=form)
        order = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
        state = await client.post(whole, "/v1/batches", json=order)
        whole.job_id = state["id"]
        for line in lines.values():
            line.fate, line.error = Fate.FAILED, "missing from the batch's output"
        for _ in range(PATIENCE_SECONDS):
            await asyncio.sleep(1)
            state = (await client.get(whole, f"/v1/batches/{whole.job_id}")).json()
            if state["status"] in ("completed", "failed", "expired", "cancelled"):
                break
        if state["output_file_id"]:
            output = await client.get(whole, f"/v1/files/{state['output_file_id']}/content")
            for result in map(json.loads, output.body.splitlines()):
                line = lines[result["custom_id"]]
                if line.job_id:
                    line.fate, line.error = Fate.FAILED, "twice in the batch's output"
                else:
                    take_body(line, result["response"]["body"])
    for line in lines.values():
        if not whole.job_id:
            line.fate, line.error, line.gateway = whole.fate, whole.error, whole.gateway
        client.journal.end(line)
    return whole


def chat_body(client: Client, record: Record, text: str = "", is_heavy: bool = False) -> Json:
    """Some have an image, stop strings or several choices. A heavy one has three whole choices."""
    draw = client.random
    parts: list[Json] = [{"type": "text", "text": record.tag + text}]
    if draw.random() < 0.1:
        parts.insert(0, image_part(draw.randrange(8)))
    system = {"role": "system", "content": f"Document {draw.randrange(24)}. " * 40}
    return {
        "model": client.model,
        "messages": [system, {"role": "user", "content": parts}],
        "max_tokens": record.max_tokens,
        "n": 3 if is_heavy else draw.choice([1, 1, 1, 2, 3]),
        "stop": ["ab", "Q"] if not is_heavy and draw.random() < 0.2 else None,
    }


def _take_chunk(record: Record, chunk: Json) -> None:
    if "error" in chunk:
        end_stream(record, chunk["error"], is_first_event=not record.job_id)
    record.job_id = chunk["id"]
    for choice in chunk["choices"]:
        record.texts[choice["index"]] += choice["delta"].get("content") or ""


def take_body(record: Record, body: Json) -> None:
    record.job_id, record.fate, record.error = body["id"], Fate.ANSWERED, None
    for choice in body["choices"]:
        record.texts[choice["index"]] = choice["message"]["content"] or ""


def _read_late(url: str, headers: dict[str, str], body: Json, seconds: float) -> Reply:
    """Over a connection so narrow that the kernel cannot take the answer off the gateway."""
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc)) as connection:
        narrow = connection.sock = socket.socket()
        narrow.settimeout(PATIENCE_SECONDS)
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        narrow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # the sender's buffer follows
        try:
            narrow.connect((address.hostname, address.port))
            headers = headers | {"content-type": "application/json"}
            connection.request("POST", CHAT, json.dumps(body), headers)
            response = connection.getresponse()
            time.sleep(seconds if response.status == 200 else 0)
            content = response.read()
        except (OSError, HTTPException) as error:
            raise aiohttp.ClientConnectionError(str(error)) from error
    return Reply(response.status, dict(response.getheaders()), content)


@cache
def image_part(shade: int, side: int = 16) -> Json:
    """A flat grey square."""
    file = io.BytesIO()
    Image.new("P", (side, side), (shade, shade, shade)).save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}

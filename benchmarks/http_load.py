"""Streaming HTTP clients that cost so little that they measure the server, not themselves."""

import asyncio
import base64
import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

import httptools
import uvloop

from benchmarks.jobs import QUESTION, Job, Trace


class Move(NamedTuple):
    """Each client hangs up so long after its first event, and resumes at another gateway."""

    url: str
    seconds: float


def stream_all(
    url: str, model: str, jobs: Sequence[Job], with_keys: bool = False, move: Move | None = None
) -> list[Trace]:
    """Each job has its own connection. Responses are timed as they come, and parsed later."""
    requests = [_http_request(model, job) for job in jobs]

    async def stream(job: Job, request: tuple[str, bytes], start: float) -> list[_Recorder]:
        await asyncio.sleep(start + job.arrival - time.perf_counter())
        headers = {"Idempotency-Key": uuid4().hex} if with_keys else {}
        recorders = [first := await _send(url, *request, headers, start)]
        if move:
            await first.answered.wait()
            await asyncio.sleep(move.seconds)
            headers["Last-Event-ID"] = first.hang_up()
            recorders.append(await _send(move.url, *request, headers, start))
        await recorders[-1].closed.wait()
        return recorders

    async def run() -> list[list[_Recorder]]:
        start = time.perf_counter()
        return await asyncio.gather(*map(stream, jobs, requests, [start] * len(jobs)))

    return list(map(_trace, jobs, uvloop.run(run())))


async def _send(
    url: str, path: str, body: bytes, headers: dict[str, str], start: float
) -> "_Recorder":
    address = urlsplit(url)
    transport, recorder = await asyncio.get_running_loop().create_connection(
        lambda: _Recorder(start), address.hostname or "", address.port or 80
    )
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head += f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    recorder.sent = time.perf_counter() - start
    transport.write(head.encode() + body)
    return recorder


def _trace(job: Job, recorders: list["_Recorder"]) -> Trace:
    trace = Trace(job, recorders[0].sent)
    for recorder in recorders:
        earlier = len(trace.times)
        for moment, _, chunk in recorder.events():
            if chunk.get("usage"):
                trace.tokens = chunk["usage"]["completion_tokens"]
            else:
                trace.times.append(moment)
                trace.text += chunk["choices"][0].get("text", "")
        if earlier:
            trace.resume_wait = trace.times[earlier] - recorder.sent
    return trace


def _http_request(model: str, job: Job) -> tuple[str, bytes]:
    """Its path and its body."""
    body: dict[str, Any] = {
        "model": model,
        "max_tokens": job.max_tokens,
        "temperature": job.temperature,
        "top_p": job.top_p,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if isinstance(job.prompt, bytes):
        image = {"url": f"data:image/jpeg;base64,{base64.b64encode(job.prompt).decode()}"}
        parts = [
            {"type": "image_url", "image_url": image | {"detail": "low"}},
            {"type": "text", "text": QUESTION},
        ]
        path, body["messages"] = "/v1/chat/completions", [{"role": "user", "content": parts}]
    else:
        path, body["prompt"] = "/v1/completions", job.prompt
    return path, json.dumps(body).encode()


class _Recorder(asyncio.Protocol):
    _transport: asyncio.BaseTransport

    def __init__(self, start: float) -> None:
        self.sent = 0.0
        self.answered = asyncio.Event()
        self.closed = asyncio.Event()
        self._start = start
        self._packets: list[tuple[float, bytes]] = []
        self._body = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._packets.append((time.perf_counter() - self._start, data))
        self.answered.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.answered.set()
        self.closed.set()

    def on_body(self, data: bytes) -> None:
        self._body += data

    def hang_up(self) -> str:
        """Returns the id of the last whole event."""
        self._transport.close()
        *_, (_, last_id, _) = self.events()
        return last_id

    def events(self) -> Iterator[tuple[float, str, dict[str, Any]]]:
        """When each came, its id if it has one, and its chunk."""
        parser, self._body = httptools.HttpResponseParser(self), bytearray()
        for moment, packet in self._packets:
            parser.feed_data(packet)
            *events, self._body = self._body.split(b"\n\n")
            for event in events:
                label, _, data = event.decode().partition("data: ")
                if data in ("", "[DONE]"):  # a comment has no data
                    continue
                if "error" in (chunk := json.loads(data)):
                    raise RuntimeError(chunk["error"])
                yield moment, label.partition("id: ")[2].strip(), chunk
        if parser.get_status_code() != 200:
            raise RuntimeError(self._body.decode())

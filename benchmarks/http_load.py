"""Streaming HTTP clients that cost so little that they measure the server, not themselves."""

import asyncio
import base64
import json
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import httptools
import uvloop

from benchmarks.jobs import QUESTION, Job, Trace


def stream_all(url: str, model: str, jobs: Sequence[Job]) -> list[Trace]:
    """Each job has its own connection. Responses are timed as they come, and parsed later."""
    requests = [_http_request(model, job) for job in jobs]
    address = urlsplit(url)

    async def stream(job: Job, request: bytes, start: float) -> _Recorder:
        await asyncio.sleep(start + job.arrival - time.perf_counter())
        transport, recorder = await asyncio.get_running_loop().create_connection(
            lambda: _Recorder(start), address.hostname or "", address.port or 80
        )
        recorder.sent = time.perf_counter() - start
        transport.write(request)
        await recorder.closed.wait()
        return recorder

    async def run() -> list[_Recorder]:
        start = time.perf_counter()
        return await asyncio.gather(*map(stream, jobs, requests, [start] * len(jobs)))

    return [recorder.trace(job) for job, recorder in zip(jobs, uvloop.run(run()), strict=True)]


def _http_request(model: str, job: Job) -> bytes:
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
    data = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Connection: close\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


class _Recorder(asyncio.Protocol):
    def __init__(self, start: float) -> None:
        self.sent = 0.0
        self.closed = asyncio.Event()
        self._start = start
        self._packets: list[tuple[float, bytes]] = []
        self._body = bytearray()

    def data_received(self, data: bytes) -> None:
        self._packets.append((time.perf_counter() - self._start, data))

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def on_body(self, data: bytes) -> None:
        self._body += data

    def trace(self, job: Job) -> Trace:
        trace, parser = Trace(job, self.sent), httptools.HttpResponseParser(self)
        for moment, packet in self._packets:
            parser.feed_data(packet)
            *events, self._body = self._body.split(b"\n\n")
            for event in events:
                chunk = {} if event.endswith(b"[DONE]") else json.loads(event[len("data: ") :])
                if "error" in chunk:
                    raise RuntimeError(chunk["error"])
                if chunk.get("usage"):
                    trace.tokens = chunk["usage"]["completion_tokens"]
                elif chunk:
                    trace.times.append(moment)
        if parser.get_status_code() != 200:
            raise RuntimeError(self._body.decode())
        return trace

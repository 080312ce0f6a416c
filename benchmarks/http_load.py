"""Streaming HTTP clients that cost so little that they measure the server, not themselves."""

import asyncio
import base64
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit
from uuid import uuid4

import httptools
import uvloop

from benchmarks.jobs import QUESTION, Job, Trace


class Endpoint(NamedTuple):
    url: str  # with or without /v1
    model: str
    key: str | None = None


class Move(NamedTuple):
    """Each client hangs up so long after its first event, and resumes at another gateway."""

    url: str
    seconds: float


def stream_all(
    url: str, model: str, jobs: Sequence[Job], with_keys: bool = False, move: Move | None = None
) -> list[Trace]:
    """Each job has its own connection. Responses are timed as they come, and parsed later."""
    requests = [_http_request(model, job) for job in jobs]

    async def stream(job: Job, request: tuple[str, bytes], start: float) -> list[_Response]:
        await asyncio.sleep(start + job.arrival - time.perf_counter())
        headers = {"Connection": "close"} | ({"Idempotency-Key": uuid4().hex} if with_keys else {})
        connection = await _Connection.open(url)
        responses = [first := connection.send(*request, headers)]
        if move:
            await first.answered.wait()
            await asyncio.sleep(move.seconds)
            connection.close()
            *_, (_, headers["Last-Event-ID"], _) = first.events()
            connection = await _Connection.open(move.url)
            responses.append(connection.send(*request, headers))
        await responses[-1].finished.wait()
        connection.close()
        return responses

    async def run() -> list[Trace]:
        starts = [time.perf_counter()] * len(jobs)
        responses = await asyncio.gather(*map(stream, jobs, requests, starts))
        return list(map(_trace, jobs, responses, starts))

    return uvloop.run(run())


def stream_in_turn(
    server: Endpoint, jobs: Sequence[Job], at_once: int, wait_for_start: Callable[[], object]
) -> list[Trace]:
    """`at_once` connections stay open, and each sends the next job when its last has ended.

    The traces' times are those of `time.perf_counter`, which all processes share.
    """
    waiting = iter([(job, _http_request(server.model, job)) for job in jobs])
    headers = {"Authorization": f"Bearer {server.key}"} if server.key else {}
    done: list[tuple[Job, _Response]] = []

    async def take_turns() -> None:
        connection = None
        for job, request in waiting:
            response = await connection.ask(*request, headers) if connection else None
            if not (response and response.status):  # a server may close a used connection
                connection = await _Connection.open(server.url)
                response = await connection.ask(*request, headers)
            done.append((job, response))
        if connection:
            connection.close()

    async def run() -> None:
        wait_for_start()
        await asyncio.gather(*(take_turns() for _ in range(at_once)))

    uvloop.run(run())
    return [_trace(job, [response], 0) for job, response in done]


def _trace(job: Job, responses: list["_Response"], start: float) -> Trace:
    trace = Trace(job, responses[0].sent - start, ended=responses[-1].ended - start)
    for response in responses:
        earlier = len(trace.times)
        for moment, _, chunk in response.events():
            if chunk.get("usage"):  # in a chunk of its own, or with the last choice
                trace.tokens = chunk["usage"]["completion_tokens"]
            if chunk.get("choices"):
                trace.times.append(moment - start)
                trace.text += chunk["choices"][0].get("text", "")
        if earlier:
            trace.resume_wait = start + trace.times[earlier] - response.sent
    return trace


def _http_request(model: str, job: Job) -> tuple[str, bytes]:
    """Its path under /v1, and its body."""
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
            {"type": "image_url", "image_url": image | {"detail": job.detail}},
            {"type": "text", "text": QUESTION},
        ]
        path, body["messages"] = "chat/completions", [{"role": "user", "content": parts}]
    else:
        path, body["prompt"] = "completions", job.prompt
    return path, json.dumps(body).encode()


class _Response:
    """Its `on_` methods are called by its HTTP parser."""

    def __init__(self) -> None:
        self.sent = self.ended = time.perf_counter()
        self.status = 0  # until its headers come
        self.answered = asyncio.Event()
        self.finished = asyncio.Event()
        self.parser = httptools.HttpResponseParser(self)
        self._pieces: list[tuple[float, bytes]] = []

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()
        self.answered.set()

    def on_body(self, data: bytes) -> None:
        self._pieces.append((time.perf_counter(), data))

    def on_message_complete(self) -> None:
        if not self.finished.is_set():
            self.ended = time.perf_counter()
            self.answered.set()
            self.finished.set()

    def events(self) -> Iterator[tuple[float, str, dict[str, Any]]]:
        """When each whole event came, its id if it has one, and its chunk."""
        if not self.status:
            raise RuntimeError("The server closed the connection without an answer.")
        if self.status != 200:
            body = b"".join(piece for _, piece in self._pieces)
            raise RuntimeError(f"HTTP {self.status}: {body.decode(errors='replace')}")
        rest = b""
        for moment, piece in self._pieces:
            *events, rest = (rest + piece.replace(b"\r", b"")).split(b"\n\n")
            for event in events:
                label, _, data = event.decode().partition("data:")
                if data.strip() in ("", "[DONE]"):  # a comment has no data
                    continue
                if "error" in (chunk := json.loads(data)):
                    raise RuntimeError(chunk["error"])
                yield moment, label.partition("id: ")[2].strip(), chunk


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, host: str, root: str) -> None:
        self._host = host
        self._root = root
        self._response = _Response()

    @classmethod
    async def open(cls, url: str) -> Self:
        address = urlsplit(url)
        connection = cls(address.netloc, address.path.rstrip("/").removesuffix("/v1"))
        is_secure = address.scheme == "https"
        connection._transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: connection,
            address.hostname or "",
            address.port or (443 if is_secure else 80),
            ssl=is_secure or None,
        )
        return connection

    def send(self, path: str, body: bytes, headers: dict[str, str]) -> _Response:
        head = f"POST {self._root}/v1/{path} HTTP/1.1\r\nHost: {self._host}\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self._response = _Response()
        if self._transport.is_closing():
            self._response.on_message_complete()
        else:
            self._transport.write(head.encode() + body)
        return self._response

    async def ask(self, path: str, body: bytes, headers: dict[str, str]) -> _Response:
        response = self.send(path, body, headers)
        await response.finished.wait()
        return response

    def close(self) -> None:
        self._transport.close()

    def data_received(self, data: bytes) -> None:
        self._response.parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._response.on_message_complete()

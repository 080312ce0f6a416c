"""Clients of every kind, which write down what they saw and never repeat a request."""

import asyncio
import base64
import io
import json
import random
import socket
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

import httpx2
from PIL import Image

Json = dict[str, Any]
CHAT = "/v1/chat/completions"
BATCH_LINES = 20
STALLED_CHOICES = 12
PATIENCE_SECONDS = 300


class Fate(StrEnum):
    ANSWERED = "answered"  # `texts` is all of it
    ACCEPTED = "accepted"  # and never collected
    REFUSED = "refused"
    FAILED = "failed"
    LEFT = "left"  # the client hung up
    CUT_OFF = "cut off"  # its gateway went away


@dataclass
class Record:
    tag: str  # it is in the prompt, so SQL shows every job that the request made
    kind: str
    max_tokens: int
    is_poison: bool = False
    fate: Fate = Fate.CUT_OFF
    gateway: str | None = None  # the last that it was sent to
    job_id: str | None = None
    texts: defaultdict[int, str] = field(default_factory=lambda: defaultdict(str))
    error: str | None = None
    seconds: float = 0


class _Over(Exception):
    """The record says how."""


class Clients:
    def __init__(self, model: str, urls: Callable[[], list[str]], seed: int) -> None:
        self.records: list[Record] = []
        self._model = model
        self._urls = urls
        self._random = random.Random(seed)
        # A gateway that has just died must not be blamed on a later request's connection.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self._http = httpx2.AsyncClient(timeout=None, limits=limits, trust_env=False)

    @property
    def num_accepted(self) -> int:
        return sum(record.job_id is not None for record in self.records)

    async def close(self) -> None:
        await self._http.aclose()

    async def any_request(self) -> None:
        weights: dict[Callable[[], Awaitable[Record]], float] = {
            self.stream: 50,
            self.plain: 20,
            self.detached: 12,
            self.background_stream: 10,
            self.impatient: 7,
            self.batch: 0.5,
        }
        [kind] = self._random.choices(list(weights), list(weights.values()))
        if (await kind()).job_id is None:
            await asyncio.sleep(2)

    async def stream(self, text: str = "", tokens: int = 0) -> Record:
        """`text` may poison it."""
        async with self._record("stream", tokens, is_poison=bool(text)) as record:
            body = self._chat(record, text, is_heavy=bool(text or tokens)) | {"stream": True}
            async for chunk in self._events(record, "POST", CHAT, json=body):
                self._take_chunk(record, chunk)
            record.fate = Fate.ANSWERED
        return record

    async def stalled(self, tokens: int, seconds: float) -> Record:
        async with self._record("stalled stream", tokens) as record:
            body = self._chat(record, is_heavy=True) | {"stream": True, "n": STALLED_CHOICES}
            response = await asyncio.to_thread(_read_late, self._gateway(record), body, seconds)
            self._check(record, response)
            for line in response.text.splitlines():
                if line.startswith("data: {"):
                    self._take_chunk(record, json.loads(line.removeprefix("data: ")))
            record.fate = Fate.ANSWERED
        return record

    async def impatient(self) -> Record:
        async with self._record("impatient") as record:
            body = self._chat(record) | {"stream": True}
            async for chunk in (events := self._events(record, "POST", CHAT, json=body)):
                self._take_chunk(record, chunk)
                if any(record.texts.values()):
                    await events.aclose()
            record.fate = Fate.LEFT
        return record

    async def plain(self) -> Record:
        async with self._record("plain") as record:
            self._take_body(record, (await self._post(record, CHAT, json=self._chat(record))))
        return record

    async def detached(self, tokens: int = 0, collect: bool = True) -> Record:
        async with self._record("detached", tokens) as record:
            body, headers = self._chat(record, is_heavy=bool(tokens)), {"prefer": "respond-async"}
            job = await self._post(record, CHAT, json=body, headers=headers)
            record.job_id, record.fate = job["id"], Fate.ACCEPTED
            while collect and not job["result"]:
                job = (await self._get(f"/v1/jobs/{job['id']}?wait=20")).json()
                if job["error"]:
                    self._fail(record, job["error"])
            if collect:
                self._take_body(record, job["result"])
        return record

    async def background_stream(self) -> Record:
        """It goes on at any gateway, from the last event that it saw."""
        async with self._record("background stream") as record:
            body = {"model": self._model, "input": record.tag, "background": True, "stream": True}
            body["max_output_tokens"], seen = record.max_tokens, -1
            events = self._events(record, "POST", "/v1/responses", json=body)
            while True:
                with suppress(httpx2.TransportError, _Over):
                    async for event in events:
                        record.job_id = record.job_id or event["response"]["id"]
                        seen = event["sequence_number"]
                        if event["type"] == "response.output_text.delta":
                            record.texts[0] += event["delta"]
                        elif event["type"] == "response.failed":
                            self._fail(record, event["response"]["error"])
                        elif event["type"] in ("response.completed", "response.incomplete"):
                            record.fate = Fate.ANSWERED
                if not record.job_id or record.fate in (Fate.ANSWERED, Fate.FAILED):
                    break
                await asyncio.sleep(0.5)
                path = f"/v1/responses/{record.job_id}?stream=true&starting_after={seen}"
                events = self._events(record, "GET", path)
        return record

    async def batch(self) -> Record:
        lines = {(line := self._new("batch line")).tag: line for _ in range(BATCH_LINES)}
        request = {"method": "POST", "url": CHAT}
        data = "\n".join(
            json.dumps(request | {"custom_id": tag, "body": self._chat(line)})
            for tag, line in lines.items()
        )
        whole = Record("", "batch", 0)
        with suppress(httpx2.TransportError, _Over):
            upload = {"files": {"file": ("lines.jsonl", data)}, "data": {"purpose": "batch"}}
            file = await self._post(whole, "/v1/files", **upload)
            order = {"input_file_id": file["id"], "endpoint": CHAT, "completion_window": "24h"}
            batch = await self._post(whole, "/v1/batches", json=order)
            whole.job_id = batch["id"]
            for line in lines.values():
                line.fate, line.error = Fate.FAILED, "missing from the batch's output"
            for _ in range(PATIENCE_SECONDS):
                await asyncio.sleep(1)
                batch = (await self._get(f"/v1/batches/{batch['id']}")).json()
                if batch["status"] in ("completed", "failed", "expired", "cancelled"):
                    break
            if batch["output_file_id"]:
                output = await self._get(f"/v1/files/{batch['output_file_id']}/content")
                for result in map(json.loads, output.text.splitlines()):
                    self._take_body(lines[result["custom_id"]], result["response"]["body"])
        if not whole.job_id:
            for line in lines.values():
                line.fate, line.error, line.gateway = whole.fate, whole.error, whole.gateway
        return whole

    def _new(self, kind: str, tokens: int = 0, is_poison: bool = False) -> Record:
        tokens = tokens or self._random.randint(16, 96)
        self.records.append(Record(f"<request {len(self.records)}>", kind, tokens, is_poison))
        return self.records[-1]

    @asynccontextmanager
    async def _record(
        self, kind: str, tokens: int = 0, is_poison: bool = False
    ) -> AsyncIterator[Record]:
        record, start = self._new(kind, tokens, is_poison), time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                yield record
        except TimeoutError:
            record.fate, record.error = Fate.FAILED, "no answer"
        except (httpx2.TransportError, _Over):
            pass
        record.seconds = time.monotonic() - start

    def _chat(self, record: Record, text: str = "", is_heavy: bool = False) -> Json:
        draw = self._random
        parts: list[Json] = [{"type": "text", "text": record.tag + text}]
        if draw.random() < 0.1:
            parts.insert(0, {"type": "image_url", "image_url": {"url": _image(draw.randrange(8))}})
        system = {"role": "system", "content": f"Document {draw.randrange(24)}. " * 40}
        return {
            "model": self._model,
            "messages": [system, {"role": "user", "content": parts}],
            "max_tokens": record.max_tokens,
            "n": 3 if is_heavy else draw.choice([1, 1, 1, 2, 3]),
            "stop": ["ab", "Q"] if not is_heavy and draw.random() < 0.2 else None,
        }

    def _gateway(self, record: Record) -> str:
        record.gateway = self._random.choice(self._urls())
        return record.gateway

    async def _post(self, record: Record, path: str, **options: Any) -> Json:
        response = await self._http.post(self._gateway(record) + path, **options)
        self._check(record, response)
        return dict(response.json())

    async def _get(self, path: str) -> httpx2.Response:
        """Reading changes nothing, so it is repeated until some gateway can answer."""
        while True:
            with suppress(httpx2.TransportError):
                response = await self._http.get(self._random.choice(self._urls()) + path)
                if response.status_code != 503:
                    return response.raise_for_status()
            await asyncio.sleep(0.5)

    async def _events(
        self, record: Record, method: str, path: str, **options: Any
    ) -> AsyncGenerator[Json, None]:
        url = self._gateway(record) + path
        async with self._http.stream(method, url, **options) as response:
            if response.is_error:
                await response.aread()
                self._check(record, response)
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    yield json.loads(line.removeprefix("data: "))

    def _check(self, record: Record, response: httpx2.Response) -> None:
        if response.status_code in (429, 503) and "retry-after" in response.headers:
            record.fate, record.error = Fate.REFUSED, response.json()["error"]["code"]
            raise _Over
        if response.is_error:
            self._fail(record, response.json()["error"])

    def _take_chunk(self, record: Record, chunk: Json) -> None:
        if "error" in chunk:
            self._fail(record, chunk["error"])
        record.job_id = chunk["id"]
        for choice in chunk["choices"]:
            record.texts[choice["index"]] += choice["delta"].get("content") or ""

    def _take_body(self, record: Record, body: Json) -> None:
        record.job_id, record.fate, record.error = body["id"], Fate.ANSWERED, None
        for choice in body["choices"]:
            record.texts[choice["index"]] = choice["message"]["content"] or ""

    def _fail(self, record: Record, error: Json) -> None:
        record.fate, record.error = Fate.FAILED, error["code"]
        raise _Over


def _read_late(url: str, body: Json, seconds: float) -> httpx2.Response:
    """Over a connection so narrow that the kernel cannot take the answer off the gateway."""
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc)) as connection:
        narrow = connection.sock = socket.socket()
        narrow.settimeout(PATIENCE_SECONDS)
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        narrow.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # the sender's buffer follows
        try:
            narrow.connect((address.hostname, address.port))
            connection.request("POST", CHAT, json.dumps(body), {"content-type": "application/json"})
            response = connection.getresponse()
            time.sleep(seconds if response.status == 200 else 0)
            content = response.read()
        except (OSError, HTTPException) as error:
            raise httpx2.ReadError(str(error)) from error
    return httpx2.Response(response.status, headers=response.getheaders(), content=content)


def _image(number: int) -> str:
    file = io.BytesIO()
    Image.new("L", (16, 16), number).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

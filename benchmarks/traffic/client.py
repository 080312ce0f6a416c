"""An HTTP client that sends each request to a random gateway, and records what comes back."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple, NoReturn

import aiohttp
import msgspec

from benchmarks.traffic.records import Fate, Journal, Record

Json = dict[str, Any]
PATIENCE_SECONDS = 300
# A stream that has had to send its headers first gets these as an event, instead of a status.
_REFUSALS = ("unavailable", "no_worker", "disk_full", "queue_full", "rate_limit_exceeded")
LOST_CONNECTION = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError)


class Ended(Exception):
    """The request got no answer. Its record says why."""


class Event(NamedTuple):
    id: str | None
    data: Json
    raw: bytes  # the data as it was sent


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    body: bytes

    def json(self) -> Json:
        return msgspec.json.decode(self.body, type=Json)


class Client:
    def __init__(
        self, model: str, urls: Callable[[], list[str]], seed: int, journal: Journal | None = None
    ) -> None:
        """Clients that use the same fleet must share a `journal`."""
        self.model = model
        self.random = random.Random(seed)
        self.journal = journal or Journal()
        self.records = self.journal.records
        self._urls = urls
        # A gateway that has just died must not be blamed on a later request's connection.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        self._http = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    def use_key(self, api_key: str) -> None:
        self._http.headers["authorization"] = f"Bearer {api_key}"

    @property
    def headers(self) -> dict[str, str]:
        return dict(self._http.headers)

    async def close(self) -> None:
        await self._http.close()

    async def send_any(self, weights: Mapping["Kind", float]) -> None:
        [kind] = self.random.choices(list(weights), list(weights.values()))
        if (await kind(self)).job_id is None:
            await asyncio.sleep(2)

    def new_record(self, kind: str, tokens: int = 0) -> Record:
        return self.journal.begin(kind, tokens or self.random.randint(16, 96))

    @asynccontextmanager
    async def recording(self, kind: str, tokens: int = 0) -> AsyncIterator[Record]:
        """A refusal, a failure or a lost connection ends the block, and stays in the record."""
        record, start = self.new_record(kind, tokens), time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                yield record
        except TimeoutError:
            record.fate, record.error = Fate.FAILED, "no answer"
        except (*LOST_CONNECTION, Ended):
            pass
        record.seconds = time.monotonic() - start
        self.journal.end(record)

    def choose_gateway(self, record: Record) -> str:
        record.gateway = self.random.choice(self._urls())
        return record.gateway

    async def post(self, record: Record, path: str, **options: Any) -> Json:
        async with self._http.post(self.choose_gateway(record) + path, **options) as response:
            reply = await _read(response)
        check(record, reply)
        return reply.json()

    async def get(self, record: Record, path: str) -> Reply:
        """Reading changes nothing, so it is repeated until some gateway can answer."""
        while True:
            with suppress(*LOST_CONNECTION):
                async with self._http.get(self.random.choice(self._urls()) + path) as response:
                    reply = await _read(response)
                if reply.status != 503:
                    check(record, reply)
                    return reply
            await asyncio.sleep(0.5)

    @asynccontextmanager
    async def stream(
        self, record: Record, method: str, path: str, **options: Any
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """Leaving the block hangs up."""
        url = self.choose_gateway(record) + path
        async with self._http.request(method, url, **options) as response:
            if not response.ok:
                check(record, await _read(response))
            async with aclosing(_events(record, response)) as events:
                yield events


Kind = Callable[[Client], Awaitable[Record]]


async def _read(response: aiohttp.ClientResponse) -> Reply:
    return Reply(response.status, response.headers, await response.read())


async def _events(record: Record, response: aiohttp.ClientResponse) -> AsyncGenerator[Event, None]:
    """The events that have JSON. As SSE requires, an event that is cut short is dropped."""
    rest, is_first = b"", True
    async for received in response.content.iter_any():
        *blocks, rest = (rest + received).split(b"\n\n")
        for block in blocks:
            fields = dict(line.partition(b": ")[::2] for line in block.split(b"\n"))
            if (raw := fields.get(b"data", b"")).startswith(b"{"):
                data = msgspec.json.decode(raw)
                if error := data.get("error") or data.get("response", {}).get("error"):
                    end_stream(record, error, is_first)
                is_first = False
                yield Event(fields[b"id"].decode() if b"id" in fields else None, data, raw)


def check(record: Record, reply: Reply) -> None:
    if reply.status < 400:
        return
    is_json = reply.headers.get("content-type", "").startswith("application/json")
    error = reply.json()["error"] if is_json else {"code": f"HTTP {reply.status}"}
    if reply.status in (429, 503) and "retry-after" in reply.headers:
        _refuse(record, error)
    fail(record, error)


def end_stream(record: Record, error: Json, is_first_event: bool) -> NoReturn:
    if is_first_event and error["code"] in _REFUSALS:
        _refuse(record, error)
    fail(record, error)


def _refuse(record: Record, error: Json) -> NoReturn:
    record.fate, record.error = Fate.REFUSED, error["code"]
    raise Ended


def fail(record: Record, error: Json) -> NoReturn:
    record.error = error["code"]
    record.fate = Fate.CUT_OFF if record.error == "shutting_down" else Fate.FAILED
    raise Ended

"""An HTTP client that sends each request to a random gateway, and records what comes back."""

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple, NoReturn

import httpx2

from benchmarks.traffic.records import Fate, Record

Json = dict[str, Any]
PATIENCE_SECONDS = 300


class Ended(Exception):
    """The request got no answer. Its record says why."""


class Event(NamedTuple):
    id: str | None
    data: Json


class Client:
    def __init__(self, model: str, urls: Callable[[], list[str]], seed: int) -> None:
        self.model = model
        self.random = random.Random(seed)
        self.records: list[Record] = []
        self._urls = urls
        # A gateway that has just died must not be blamed on a later request's connection.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self._http = httpx2.AsyncClient(timeout=None, limits=limits, trust_env=False)

    @property
    def num_accepted(self) -> int:
        return sum(record.job_id is not None for record in self.records)

    def use_key(self, api_key: str) -> None:
        self._http.headers["authorization"] = f"Bearer {api_key}"

    async def close(self) -> None:
        await self._http.aclose()

    async def send_any(self, weights: Mapping["Kind", float]) -> None:
        [kind] = self.random.choices(list(weights), list(weights.values()))
        if (await kind(self)).job_id is None:
            await asyncio.sleep(2)

    def new_record(self, kind: str, tokens: int = 0, is_poison: bool = False) -> Record:
        tokens = tokens or self.random.randint(16, 96)
        self.records.append(Record(f"<request {len(self.records)}>", kind, tokens, is_poison))
        return self.records[-1]

    @asynccontextmanager
    async def recording(
        self, kind: str, tokens: int = 0, is_poison: bool = False
    ) -> AsyncIterator[Record]:
        """A refusal, a failure or a lost connection ends the block, and stays in the record."""
        record, start = self.new_record(kind, tokens, is_poison), time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                yield record
        except TimeoutError:
            record.fate, record.error = Fate.FAILED, "no answer"
        except (httpx2.TransportError, Ended):
            pass
        record.seconds = time.monotonic() - start

    def choose_gateway(self, record: Record) -> str:
        record.gateway = self.random.choice(self._urls())
        return record.gateway

    async def post(self, record: Record, path: str, **options: Any) -> Json:
        response = await self._http.post(self.choose_gateway(record) + path, **options)
        check(record, response)
        return dict(response.json())

    async def get(self, path: str) -> httpx2.Response:
        """Reading changes nothing, so it is repeated until some gateway can answer."""
        while True:
            with suppress(httpx2.TransportError):
                response = await self._http.get(self.random.choice(self._urls()) + path)
                if response.status_code != 503:
                    return response.raise_for_status()
            await asyncio.sleep(0.5)

    @asynccontextmanager
    async def stream(
        self, record: Record, method: str, path: str, **options: Any
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """Leaving the block hangs up."""
        url = self.choose_gateway(record) + path
        async with self._http.stream(method, url, **options) as response:
            if response.is_error:
                await response.aread()
                check(record, response)
            async with aclosing(_events(record, response)) as events:
                yield events


Kind = Callable[[Client], Awaitable[Record]]


async def _events(record: Record, response: httpx2.Response) -> AsyncGenerator[Event, None]:
    """The events that have JSON. As SSE requires, an event that is cut short is dropped."""
    fields: dict[str, str] = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if fields.get("data", "").startswith("{"):
            data = json.loads(fields["data"])
            if error := data.get("error") or data.get("response", {}).get("error"):
                fail(record, error)
            yield Event(fields.get("id"), data)
        fields = {}


def check(record: Record, response: httpx2.Response) -> None:
    if not response.is_error:
        return
    is_json = response.headers.get("content-type", "").startswith("application/json")
    error = response.json()["error"] if is_json else {"code": f"HTTP {response.status_code}"}
    if response.status_code in (429, 503) and "retry-after" in response.headers:
        record.fate, record.error = Fate.REFUSED, error["code"]
        raise Ended
    fail(record, error)


def fail(record: Record, error: Json) -> NoReturn:
    record.error = error["code"]
    record.fate = Fate.CUT_OFF if record.error == "shutting_down" else Fate.FAILED
    raise Ended

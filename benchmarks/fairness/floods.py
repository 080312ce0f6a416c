"""The ways in which one key floods a server. Each yields what its senders do again and again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial

import httpx2
from PIL import Image

from benchmarks.fairness import probes
from benchmarks.fairness.bench import (
    CHAT,
    COMPLETIONS,
    SLOTS,
    Bench,
    Client,
    body,
    fresh_tokens,
    said,
)
from radixq_shared.jobs import Candidate, Choice, Outcome, Status, TokenLogprobs, Usage
from radixq_shared.messages import Work
from radixq_shared.store.jobs import lifecycle

Senders = list[Callable[[], Awaitable[object]]]


def _csv(size: int) -> str:
    rows = (f"{n},{n * 7919 % 10_007},name{n % 977},{n % 89}.{n % 97}\n" for n in range(size // 20))
    return "".join(rows)[:size]


@asynccontextmanager
async def choices(_: Bench, client: Client) -> AsyncIterator[Senders]:
    yield [partial(client.ask, CHAT, body(messages=said("Hello"), n=SLOTS, max_tokens=1500))]


@asynccontextmanager
async def jobs(_: Bench, client: Client) -> AsyncIterator[Senders]:
    yield [lambda: client.ask(COMPLETIONS, body(prompt=fresh_tokens(32), max_tokens=1500))] * 100


@asynccontextmanager
async def long_prompt(_: Bench, client: Client) -> AsyncIterator[Senders]:
    """The beginning is cached, so all that is computed is the costly end of 7,700 tokens."""
    beginning = fresh_tokens(5000)
    await client.ask(COMPLETIONS, body(prompt=beginning, max_tokens=1))
    yield [
        lambda: client.ask(COMPLETIONS, body(prompt=beginning + fresh_tokens(2700), max_tokens=1))
    ]


@asynccontextmanager
async def csv(_: Bench, client: Client) -> AsyncIterator[Senders]:
    data = body(messages=said(_csv(15_000_000)))

    async def send() -> None:
        if (response := await client.post(CHAT, data, detached=True)).is_success:
            await client.http.get(f"/v1/jobs/{response.json()['id']}?wait=60")

    yield [send]


@asynccontextmanager
async def over_long(_: Bench, client: Client) -> AsyncIterator[Senders]:
    yield [partial(client.post, COMPLETIONS, body(prompt=[_csv(750_000)] * 20))] * 2


@asynccontextmanager
async def bodies(_: Bench, client: Client) -> AsyncIterator[Senders]:
    """The client may send one request a minute."""
    await probes.short_request(client)
    data = body(messages=said("a" * 57_000_000))

    async def send() -> None:
        with suppress(httpx2.TransportError):  # a refusal may close the connection
            await client.post(CHAT, data)

    yield [send] * 16


@asynccontextmanager
async def result(bench: Bench, client: Client) -> AsyncIterator[Senders]:
    """A CPU would generate this result for an hour, so the job is taken over and given one."""
    n, length, top = 128, 1500, 20
    asked = body(messages=said("Hello"), n=n, max_tokens=length, logprobs=True, top_logprobs=top)
    job_id = (await client.ask(CHAT, asked, detached=True))["id"]
    candidate = Candidate(b" token", -1.2345678901234567)
    entry = TokenLogprobs(candidate, [candidate] * top, 0, [7] * (top + 1))
    choice = Choice(" token" * length, [7] * length, [entry] * length, "length")
    outcome = Outcome(Status.COMPLETED, [choice] * n, Usage(8, 0, n * length))
    with bench.database.writing() as connection:
        work = Work(job_id, lifecycle.FIRST_DISPATCH)
        rival = lifecycle.running_attempt(connection, work)
        claim = lifecycle.claim(connection, work, "benchmark", "", rival)
        assert claim
        lifecycle.finish(connection, claim, outcome)
    await asyncio.sleep(2)  # until the worker has let go of it

    async def fetch() -> None:
        async with client.http.stream("GET", f"/v1/jobs/{job_id}") as response:
            client.statuses[response.raise_for_status().status_code] += 1
            async for _ in response.aiter_raw():
                pass

    yield [fetch]


@asynccontextmanager
async def hanging_webhook(_: Bench, client: Client) -> AsyncIterator[Senders]:
    async with probes.endpoint(client, answers=False):

        async def send() -> None:
            job = await client.ask(COMPLETIONS, body(prompt="a", max_tokens=1), detached=True)
            await client.http.get(f"/v1/jobs/{job['id']}?wait=60")

        yield [send] * 4


@cache
def _flat_png(red: int) -> dict[str, object]:
    picture = Image.new("P", (8000, 8000))
    picture.putpalette([red, 0, 0])
    return probes.image_part(picture, "auto")


@asynccontextmanager
async def pngs(_: Bench, client: Client) -> AsyncIterator[Senders]:
    # Seven have as many tokens as fit in the context, so the model sees them. Eight are refused.
    parts = [_flat_png(16 * index) for index in range(15)]
    requests = [body(messages=said(some), max_tokens=1) for some in (parts[:8], parts[8:15])]
    yield [partial(client.post, CHAT, data) for data in requests]

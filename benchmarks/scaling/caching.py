"""Cached tokens with affinity and with the plain queue, against one cache that holds everything."""

import asyncio
import random
import string
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from functools import partial

import uvloop

from benchmarks.scaling.bench import Bench, Figures
from benchmarks.scaling.caller import Caller

KV_TOKENS = 65_536  # of each of four workers
CLIENTS, VISITS = 16, 10
ROUTINGS = {"affinity": [], "plain": ["--no-cache-affinity"]}

Workload = Callable[[Caller], Awaitable[None]]


def affinity(bench: Bench) -> Figures:
    """Working sets of a half and three quarters of the fleet's cache, and one hot prefix."""
    workloads: dict[str, Workload] = {
        "64 documents": partial(_documents, 64),
        "96 documents": partial(_documents, 96),
        "64 conversations": partial(_conversations, 64),
    }
    figures: Figures = {}
    for name, workload in workloads.items():
        ideal = sum(cached for _, cached in _run(bench, workload, 1, 100 * KV_TOKENS))
        figures[f"{name}, % of ideal"] = {
            routing: 100
            * sum(cached for _, cached in _run(bench, workload, 4, KV_TOKENS, *flags))
            / ideal
            for routing, flags in ROUTINGS.items()
        }
    shares = _run(bench, partial(_documents, 1, visits=640), 4, KV_TOKENS)
    return figures | {"one document, requests by worker": [requests for requests, _ in shares]}


def _run(
    bench: Bench, workload: Workload, workers: int, kv_tokens: int, *gateway_flags: str
) -> list[tuple[int, int]]:
    """Each worker's requests and cached tokens."""

    async def run(caller: Caller) -> None:
        with closing(caller):
            await workload(caller)

    flags = ["--kv-cache-tokens", kv_tokens, "--step-ms", 10]
    with bench.fleet(workers, flags, gateway_flags) as setup:
        uvloop.run(run(setup.caller))
        rows = setup.cluster.sql("SELECT count(*), sum(cached_tokens) FROM jobs GROUP BY worker")
        return [(requests, int(cached)) for requests, cached in rows]


async def _documents(count: int, caller: Caller, visits: int = VISITS) -> None:
    """Short questions about documents of 2,000 tokens, in random order."""
    draw = random.Random(0)
    prompts = [_text(draw, 2000) for _ in range(count)] * visits
    draw.shuffle(prompts)
    await _share(caller.chat([prompt + _text(draw, 30)], 8) for prompt in prompts)


async def _conversations(count: int, caller: Caller) -> None:
    """Behind one system prompt of 500 tokens, each grows to 2,000 of its own in ten turns."""
    draw = random.Random(0)
    system, histories = _text(draw, 500), [list[str]() for _ in range(count)]

    async def take_turn(history: list[str]) -> None:
        history.append(_text(draw, 175))
        answer = await caller.chat(history, 8, system)
        history.append(answer["choices"][0]["message"]["content"])

    for _ in range(VISITS):
        await _share(take_turn(history) for history in draw.sample(histories, count))


async def _share(work: Iterator[Awaitable[object]]) -> None:
    async def client() -> None:
        for item in work:
            await item

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def _text(draw: random.Random, length: int) -> str:
    return "".join(draw.choices(string.ascii_letters, k=length))

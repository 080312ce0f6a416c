"""Requests through one gateway, and the rate as workers are added."""

import asyncio
import time
from contextlib import closing
from itertools import count

import uvloop

from benchmarks.scaling.bench import Bench, Figures, Setup
from benchmarks.scaling.meter import peak_megabytes, percentiles, scaled

SLOTS, STEP_SECONDS, ANSWER_TOKENS = 32, 0.025, 128


def requests(bench: Bench, rate: int = 500, seconds: int = 20) -> Figures:
    """One-token requests at a fixed rate. Each is timed from when it was due."""

    async def ask(setup: Setup, number: int, due: float) -> float:
        await setup.caller.chat([f"Question {number}"], 1)
        return time.monotonic() - due

    async def run(setup: Setup, total: int) -> list[float]:
        start, asked = time.monotonic(), []
        for number in range(total):
            await asyncio.sleep((due := start + number / rate) - time.monotonic())
            asked.append(asyncio.create_task(ask(setup, number, due)))
        return await asyncio.gather(*asked)

    async def measure(setup: Setup) -> Figures:
        with closing(setup.caller):
            await run(setup, rate // 2)
            meter, start = bench.meter(setup), time.monotonic()
            waits = await run(setup, rate * seconds)
        return {
            "requests/s": len(waits) / (time.monotonic() - start),
            "latency, ms": percentiles(waits),
            "gateway MB": peak_megabytes(setup.gateway),
            "CPU ms a request": scaled(meter.seconds(), 1e3 / len(waits)),
        }

    with bench.fleet(2, ["--step-ms", 25, "--max-running", 256]) as setup:
        return uvloop.run(measure(setup))


def workers(bench: Bench, most: int = 16) -> Figures:
    """128-token answers from one worker and many, with half as many clients again as slots."""
    answer_seconds = ANSWER_TOKENS * STEP_SECONDS

    async def measure(setup: Setup) -> tuple[float, Figures]:
        slots, numbers, answered = SLOTS * len(setup.workers), count(), 0

        async def client(index: int) -> None:
            nonlocal answered
            await asyncio.sleep(answer_seconds * index / slots)  # so that answers end evenly
            while True:
                await setup.caller.chat([f"Question {next(numbers)}"], ANSWER_TOKENS)
                answered += 1

        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(client(index)) for index in range(3 * slots // 2)]
            await asyncio.sleep(3 * answer_seconds)
            meter, start, answered = bench.meter(setup), time.monotonic(), 0
            await asyncio.sleep(10 * answer_seconds)
            rate, used = answered / (time.monotonic() - start), meter.seconds()
            for task in clients:
                task.cancel()
        return rate, {"requests/s": rate, "CPU ms a request": scaled(used, 1e3 / answered)}

    figures: Figures = {}
    rates = []
    for size in (1, most):
        with bench.fleet(size, ["--step-ms", 1000 * STEP_SECONDS, "--max-running", SLOTS]) as setup:
            rate, figures[f"{size} workers"] = uvloop.run(measure(setup))
            rates.append(rate)
    return figures | {"ratio": rates[1] / rates[0]}

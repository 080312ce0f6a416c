"""Streams and requests through one gateway, and the rate as workers are added."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.http_load import stream_all
from benchmarks.jobs import Job
from benchmarks.scaling.bench import Bench, Figures, Setup

STREAMS, STREAM_TOKENS = 1000, 300
SLOTS, STEP_SECONDS, ANSWER_TOKENS = 32, 0.025, 128


def streams(bench: Bench) -> Figures:
    """1,000 streams of 10 tokens a second, which arrive over 5 s and last for 30."""
    jobs = [Job([i % 256, i // 256] * 16, STREAM_TOKENS, 5 * i / STREAMS) for i in range(STREAMS)]
    with bench.fleet(5, ["--step-ms", 100, "--max-running", 256]) as setup:
        meter = bench.meter(setup)
        traces = stream_all(setup.gateway.url, setup.cluster.model, jobs)
        used, tokens = meter.seconds(), sum(trace.tokens for trace in traces)
        rates = [(t.tokens - 1) / (t.times[-1] - t.times[0]) for t in traces]
        return {
            "tokens": tokens,
            "seconds with all open": min(t.times[-1] for t in traces)
            - max(t.times[0] for t in traces),
            "slowest stream, tokens/s": min(rates),
            "gap, ms": _percentiles([gap for t in traces for gap in np.diff(t.times[:-1])]),
            "gateway MB": _megabytes(setup),
            "CPU µs a token": _scaled(used, 1e6 / tokens),
        }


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
            "latency, ms": _percentiles(waits),
            "gateway MB": _megabytes(setup),
            "CPU ms a request": _scaled(meter.seconds(), 1e3 / len(waits)),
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
        return rate, {"requests/s": rate, "CPU ms a request": _scaled(used, 1e3 / answered)}

    figures: Figures = {}
    rates = []
    for size in (1, most):
        with bench.fleet(size, ["--step-ms", 1000 * STEP_SECONDS, "--max-running", SLOTS]) as setup:
            rate, figures[f"{size} workers"] = uvloop.run(measure(setup))
            rates.append(rate)
    return figures | {"ratio": rates[1] / rates[0]}


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{p}": 1000 * float(np.percentile(seconds, p)) for p in (50, 99)}


def _scaled(values: Mapping[str, float], factor: float) -> dict[str, float]:
    return {name: value * factor for name, value in values.items()}


def _megabytes(setup: Setup) -> float:
    """The most that the gateway has ever had resident."""
    status = Path(f"/proc/{setup.gateway.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

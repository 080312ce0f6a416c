"""The fairness benchmark: `python -m benchmarks.fairness`. See docs/explanation/fairness.md.

Under an *even load*, several keys each send the timed request, one after another. There are as
many keys as slots. For pictures there are two, because a CPU encodes one picture at a time.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.fairness import floods, probes
from benchmarks.fairness.bench import SLOTS, Bench, Client
from benchmarks.fairness.floods import Senders
from benchmarks.fairness.probes import Probe

TEXT = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"
TARGET = 3  # times the median under an even load
HEAD_START_SECONDS = 1.0

OpenProbe = Callable[[Client], AbstractAsyncContextManager[Probe]]


class Row(NamedTuple):
    flood: Callable[[Bench, Client], AbstractAsyncContextManager[Senders]]
    model: str = TEXT
    probe: OpenProbe = probes.text
    even_keys: int = SLOTS
    requests_per_minute: int | None = None  # of the flooding key


ROWS = {
    "choices": Row(floods.choices),
    "jobs": Row(floods.jobs),
    "long-prompt": Row(floods.long_prompt),
    "csv": Row(floods.csv),
    "over-long": Row(floods.over_long),
    "bodies": Row(floods.bodies, requests_per_minute=1),
    "result": Row(floods.result),
    "webhook": Row(floods.hanging_webhook, probe=probes.webhook),
    "pngs": Row(floods.pngs, VISION),
    "pngs-picture": Row(floods.pngs, VISION, probes.picture, even_keys=2),
}


@asynccontextmanager
async def repeating(senders: Senders) -> AsyncIterator[None]:
    async def repeat(send: Callable[[], Awaitable[object]]) -> None:
        while True:
            await send()

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(repeat(send)) for send in senders]
        await asyncio.sleep(HEAD_START_SECONDS)
        yield
        for task in tasks:
            task.cancel()


async def sample(bench: Bench, open_probe: OpenProbe, count: int) -> list[float]:
    """Pauses let a flood take the whole machine back, so each request must win its share anew."""
    times: list[float] = []
    async with open_probe(await bench.client()) as probe:
        for _ in range(count):
            await asyncio.sleep(random.uniform(0.1, 0.5))
            start = time.monotonic()
            await probe()
            times.append(time.monotonic() - start)
    return times


async def baselines(bench: Bench, row: Row) -> tuple[float, float]:
    """The median time alone, and under an even load."""
    alone = await sample(bench, row.probe, 2)
    even = await asyncio.gather(*(sample(bench, row.probe, 2) for _ in range(row.even_keys)))
    return median(alone), median(chain(*even))


async def measure(bench: Bench, names: list[str], samples: int) -> list[float]:
    """Print a line for each row, and return the ratios of their slowest requests."""
    known: dict[OpenProbe, tuple[float, float]] = {}
    ratios = []
    for name in names:
        row = ROWS[name]
        if row.probe not in known:
            known[row.probe] = await baselines(bench, row)
        (alone, even), client = known[row.probe], await bench.client(row.requests_per_minute)
        async with row.flood(bench, client) as senders, repeating(senders):
            times = await sample(bench, row.probe, samples)
        await bench.wait_until_idle()
        ratios.append(max(times) / even)
        figures = (alone, even, median(times), max(times), median(times) / even, ratios[-1])
        line = "".join(f"{each:9.2f}" for each in figures)
        print(f"{name:13}{line}  {dict(client.statuses)}", flush=True)
    return ratios


async def run(names: list[str], samples: int, broker: str | None) -> list[float]:
    titles = ("alone s", "even s", "median s", "worst s", "median x", "worst x")
    print(f"{'flood':13}{''.join(f'{title:>9}' for title in titles)}  the flood's statuses")
    ratios = []
    for model in (TEXT, VISION):
        if own := [name for name in names if ROWS[name].model == model]:
            with tempfile.TemporaryDirectory() as folder:
                async with Bench.open(model, Path(folder), broker) as bench:
                    ratios += await measure(bench, own, samples)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=[*ROWS])
    parser.add_argument("--samples", type=int, default=3, help="Requests to time in each flood.")
    parser.add_argument("--broker", help="A RabbitMQ to use in place of the built-in broker.")
    options = parser.parse_args()
    if max(asyncio.run(run(options.only, options.samples, options.broker))) > TARGET:
        sys.exit(f"A request took over {TARGET} times as long as under an even load.")


if __name__ == "__main__":
    main()

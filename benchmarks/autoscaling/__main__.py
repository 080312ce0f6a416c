"""`python -m benchmarks.autoscaling`, on servers of its own. It fails if any request does."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import httpx2
import openai

from benchmarks.autoscaling import day, report
from benchmarks.autoscaling.scaler import Scaler
from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from benchmarks.servers import PostgreSQL, RabbitMQ

WORKER_FLAGS = ("--max-running", 8, "--step-ms", 150)
SETTLING_SECONDS = 5  # after an outage, in which a zero would be blamed on it

Outage = tuple[Callable[[], object], Callable[[], object]]  # how it begins, and how it ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hour", type=float, default=12, help="its length, in seconds")
    parser.add_argument("--idle-time", type=float, default=30, help="in seconds")
    parser.add_argument("--boot", type=float, default=10, help="seconds added to a worker's start")
    arguments = parser.parse_args()
    with (
        RabbitMQ.running() as rabbitmq,
        PostgreSQL.running() as postgresql,
        tempfile.TemporaryDirectory() as folder,
        Cluster(rabbitmq.url, postgresql.new_database(), Path(folder)) as cluster,
    ):
        cluster.run("models", "set", cluster.model, "--idle-time", f"{arguments.idle_time}s")
        gateways = [cluster.gateway(), cluster.gateway()]
        outages: dict[str, Outage] = {
            "PostgreSQL": (postgresql.stop, postgresql.start),
            "RabbitMQ": (rabbitmq.kill, rabbitmq.start),
            "both gateways": (lambda: _stop(gateways), lambda: _start_again(cluster, gateways)),
        }
        problems = asyncio.run(_run(cluster, gateways, outages, arguments))
    sys.exit("\n".join(problems) or None)


async def _run(
    cluster: Cluster, gateways: list[Role], outages: dict[str, Outage], options: argparse.Namespace
) -> list[str]:
    clients = [
        openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="none", max_retries=0)
        for gateway in gateways
    ]
    scaler = Scaler(cluster, gateways, options.boot, WORKER_FLAGS)
    scaling, start = asyncio.create_task(scaler.run()), time.monotonic()
    results = await day.play(clients, cluster.model, start, options.hour)
    print(*report.of_day(results, scaler.readings, start, options.hour), sep="\n")
    print(f"Workers started: {scaler.starts}.", flush=True)
    problems = [f"A request failed: {each.error}" for each in results if each.error]

    for name, (begin, end) in outages.items():
        # The model is in use until the outage, which lasts for longer than its idle time.
        if error := (await day.ask(clients[0], cluster.model)).error:
            problems.append(f"The request before the outage of {name} failed: {error}")
        began = time.monotonic()
        await asyncio.to_thread(begin)
        await asyncio.sleep(1.5 * options.idle_time)
        await asyncio.to_thread(end)
        await asyncio.to_thread(_wait_until_connected, gateways)
        await asyncio.sleep(SETTLING_SECONDS)
        answers = Counter(report.answers_in(scaler.readings, began, time.monotonic()))
        print(f"Without {name}, the answers were {dict(answers)}.", flush=True)
        if answers[0]:
            problems.append(f"The outage of {name} read as zero.")
    if not scaling.cancel():
        problems.append(f"The scaler stopped: {scaling.exception()!r}")
    return problems


def _stop(gateways: list[Role]) -> None:
    for gateway in gateways:
        gateway.stop()


def _start_again(cluster: Cluster, gateways: list[Role]) -> None:
    for gateway in gateways:
        cluster.gateway("--port", gateway.url.rpartition(":")[2]).wait_until_ready()


def _wait_until_connected(gateways: list[Role]) -> None:
    for gateway in gateways:
        while not httpx2.get(f"{gateway.url}/ready", timeout=60).is_success:
            time.sleep(0.5)


if __name__ == "__main__":
    main()

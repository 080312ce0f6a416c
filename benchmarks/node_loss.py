"""`python -m benchmarks.node_loss`: how soon a fleet serves again after it loses a RabbitMQ node.

Each of three nodes fails in turn, under load, and returns before the next fails. A service is back
once a request that began after the failure has been served.
"""

import argparse
import asyncio
import logging
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from benchmarks.cluster import Cluster
from benchmarks.servers import PostgreSQL, RabbitMQ, RabbitMQCluster, balancer
from benchmarks.traffic import audit, chats
from benchmarks.traffic.client import Client, Kind
from benchmarks.traffic.records import Fate, Record

log = logging.getLogger(__name__)

LOAD: dict[Kind, float] = {chats.plain: 1, chats.stream: 1, chats.detached: 1}
CLIENTS = 3
PATIENCE_SECONDS = 120
PROBE_SECONDS = 2


@dataclass
class Report:
    recoveries: list[dict[str, float]] = field(default_factory=list)  # seconds, for each node
    violations: list[str] = field(default_factory=list)


async def lose_each_node(fleet: Cluster, nodes: list[RabbitMQ], freeze: bool = False) -> Report:
    """The fleet must have a gateway as its first role, a worker and the tasks."""
    audit.count_endings(fleet)
    client, report, is_over = Client(fleet.model, lambda: [fleet.roles[0].url], 0), Report(), False

    async def send_requests() -> None:
        while not is_over:
            await client.send_any(LOAD)

    async with asyncio.TaskGroup() as load:
        for _ in range(CLIENTS):
            load.create_task(send_requests())
        for node in nodes:
            await _recovery(client)
            await asyncio.to_thread(node.freeze if freeze else node.kill)
            report.recoveries.append(await _recovery(client))
            log.info(
                "Seconds without %s: %s",
                node.name,
                {k: round(s, 1) for k, s in report.recoveries[-1].items()},
            )
            await asyncio.to_thread(node.thaw if freeze else node.start)
        is_over = True
    await client.close()
    report.violations += audit.violations(client.records, audit.stored_jobs(fleet), set())
    report.violations += audit.tracebacks(fleet.roles)
    return report


async def _recovery(client: Client) -> dict[str, float]:
    start = time.monotonic()

    async def seconds_until(succeeds: Callable[[Client], Awaitable[bool]]) -> float:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not await succeeds(client):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
        except TimeoutError:
            raise RuntimeError(f"No {succeeds.__name__} within {PATIENCE_SECONDS} s") from None
        return time.monotonic() - start

    probes = (answer, live_stream, token_count, batch)
    seconds = await asyncio.gather(*map(seconds_until, probes))
    return {probe.__name__: each for probe, each in zip(probes, seconds, strict=True)}


async def answer(client: Client) -> bool:
    return (await chats.detached(client, tokens=2)).fate == Fate.ANSWERED


async def live_stream(client: Client) -> bool:
    """The answer is too long to end in time, so its text must come through the gateway's inbox."""
    async with client.recording("impatient", tokens=2000) as record:
        body = chats.chat_body(client, record, is_heavy=True) | {"stream": True, "n": 1}
        record.fate = Fate.LEFT
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(PROBE_SECONDS),
                client.stream(record, "POST", chats.CHAT, json=body) as events,
            ):
                async for event in events:
                    if event.data["choices"][0]["delta"].get("content"):
                        return True
    return False


async def token_count(client: Client) -> bool:
    url = client.choose_gateway(Record("", "count", 0))
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as http:
        return (await http.post(f"{url}/tokenize", json={"prompt": "Hello"})).is_success


async def batch(client: Client) -> bool:
    """Only `radixq tasks` can start and end one."""
    first = len(client.records)
    await chats.batch(client, size=1)
    return client.records[first].fate == Fate.ANSWERED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--balancer", action="store_true", help="connect through HAProxy, not to a list")
    option("--freeze", action="store_true", help="freeze the nodes instead of killing them")
    option("--net-ticktime", type=int, default=60, help="RabbitMQ's setting, in seconds")
    option("--rabbitmq", type=Path, default=Path("/usr"), help="the prefix it is installed under")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    folder = Path(tempfile.mkdtemp(prefix="radixq-node-loss-"))
    with ExitStack() as stack:
        settings = {"net_ticktime": arguments.net_ticktime}
        rabbitmq = stack.enter_context(RabbitMQCluster.running(arguments.rabbitmq, settings))
        print(f"RabbitMQ {rabbitmq.nodes[0].version()}; logs in {folder}", flush=True)
        url = rabbitmq.url
        if arguments.balancer:
            port = stack.enter_context(balancer([node.port for node in rabbitmq.nodes]))
            url = f"amqp://guest:guest@127.0.0.1:{port}"
        database_url = stack.enter_context(PostgreSQL.running()).new_database()
        fleet = stack.enter_context(Cluster(url, database_url, folder))
        for start in (fleet.gateway, fleet.worker, fleet.worker, fleet.tasks):
            start()
        fleet.wait_until_ready()
        report = asyncio.run(lose_each_node(fleet, rabbitmq.nodes, arguments.freeze))
    print(f"violations: {len(report.violations)}", *report.violations[:50], sep="\n")
    raise SystemExit(bool(report.violations))


if __name__ == "__main__":
    main()

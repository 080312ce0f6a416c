"""One round: load, faults, time to settle, and the audit."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import httpx2

from benchmarks.chaos import audit
from benchmarks.chaos.arena import SLOTS, WORKERS, Arena
from benchmarks.chaos.clients import Clients, Fate, Record
from benchmarks.chaos.faults import OF_THE_REST, OF_WORKERS, Fault, Scene
from benchmarks.cluster import Cluster
from benchmarks.servers import PostgreSQL, RabbitMQ
from radixq_shared.broker.queues import DEAD_LETTERS

log = logging.getLogger(__name__)

CLIENTS = 48
SETTLING_SECONDS = 90


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int = 0
    faults: int = len(OF_WORKERS + OF_THE_REST)  # each kind comes once before any comes again
    requests: int = 0  # the load goes on until at least this many have been accepted
    longest: float = 20
    only: Sequence[str] = ()
    sabotage: bool = False


@dataclass
class Report:
    records: list[Record]
    jobs: list[audit.Stored] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


async def play(plan: Plan, rabbitmq: RabbitMQ, postgresql: PostgreSQL, folder: Path) -> Report:
    with Cluster(rabbitmq.url, postgresql.new_database(), folder) as cluster:
        audit.count_endings(cluster)
        arena = Arena(cluster, rabbitmq, postgresql, *["--forget-checkpoints"] * plan.sabotage)
        clients = Clients(cluster.model, lambda: [g.role.url for g in arena.gateways], plan.seed)
        report = Report(clients.records)
        dead_letters = (await asyncio.to_thread(rabbitmq.messages)).get(DEAD_LETTERS.name, 0)
        try:
            await arena.start()
            await _attack(plan, arena, clients, report)
            cluster.database.close()  # its connections may be from before a restart
            report.violations += await _settled(lambda: _leaks(arena, dead_letters))
            report.violations += await _idle_workers(arena, clients)
            report.violations += await asyncio.to_thread(lambda: list(_unready_gateways(arena)))
            report.violations += await _leaked_slots(arena)
            report.jobs = audit.stored_jobs(cluster)
            report.violations += audit.violations(
                report.records, report.jobs, arena.killed_gateways
            )
            logs = (role.log for role in cluster.roles)
            report.violations += [
                f"{f} has a traceback" for f in logs if "Traceback" in f.read_text()
            ]
        finally:
            await clients.close()
            await arena.close()
        return report


async def _attack(plan: Plan, arena: Arena, clients: Clients, report: Report) -> None:
    is_over = False

    async def client() -> None:
        while not is_over or clients.num_accepted < plan.requests:
            await clients.any_request()

    async def inject(faults: list[Fault], seed: str) -> None:
        scene = Scene(arena, clients, random.Random(seed), plan.longest)
        for fault in faults:
            await asyncio.sleep(scene.draw.uniform(0.05, 0.15) * plan.longest + 0.5)
            log.info("%s, after %d requests", fault.__name__, clients.num_accepted)
            await fault(scene)
            report.faults[fault.__name__] += 1

    schedule = list(islice(_shuffled(plan), plan.faults))
    async with asyncio.TaskGroup() as load:
        for _ in range(CLIENTS):
            load.create_task(client())
        async with asyncio.TaskGroup() as series:
            for index, kinds in enumerate((OF_WORKERS, OF_THE_REST)):
                ours = [fault for fault in schedule if fault in kinds]
                series.create_task(inject(ours, f"{plan.seed}/{index}"))
        is_over = True


def _shuffled(plan: Plan) -> Iterator[Fault]:
    kinds = [f for f in OF_WORKERS + OF_THE_REST if not plan.only or f.__name__ in plan.only]
    draw = random.Random(plan.seed)
    while kinds:
        yield from draw.sample(kinds, len(kinds))


def _leaks(arena: Arena, dead_letters: int) -> Iterator[str]:
    """The broker had so many `dead_letters` before the round."""
    cluster = arena.cluster
    for row in cluster.sql("SELECT id, status FROM jobs WHERE finished_at IS NULL"):
        yield f"{row.id} is still {row.status}"
    for row in cluster.sql("SELECT id, stage FROM batches WHERE ended_at IS NULL"):
        yield f"{row.id} is still {row.stage}"
    ids = [worker.role.worker_id for worker in arena.workers]
    for row in cluster.sql("SELECT * FROM workers WHERE id = ANY(:ids)", ids=ids):
        if (row.state, row.running, row.kv_used) != ("ready", 0, 0):
            yield f"{row.id} is {row.state}: {row.running} sequences, {row.kv_used} KV slots"
    for queue, count in arena.rabbitmq.messages().items():
        if count and (cluster.model in queue or queue.startswith("radixq.own.")):
            yield f"{queue} still has {count} messages"
        if queue == DEAD_LETTERS.name and count > dead_letters:
            reasons = dict(Counter(arena.rabbitmq.deaths(queue)))
            yield f"{queue} has gained {count - dead_letters} messages, and holds {reasons}"


async def _settled(problems: Callable[[], Iterator[str]]) -> list[str]:
    deadline = time.monotonic() + SETTLING_SECONDS
    while await asyncio.to_thread(lambda: next(problems(), None)):
        if time.monotonic() > deadline:
            return await asyncio.to_thread(lambda: list(problems()))
        await asyncio.sleep(0.5)
    return []


async def _idle_workers(arena: Arena, clients: Clients) -> list[str]:
    """A worker that had lost its consumers would take nothing. So fill the fleet once more.
    On a slow machine the first streams end before the last are sent, so longer ones follow."""
    ids, problems = {worker.role.worker_id for worker in arena.workers}, []
    query = f"SELECT id FROM workers WHERE running >= {SLOTS * 3 // 4}"
    count = WORKERS * SLOTS // 2
    for tokens in (80, 400):
        streams = asyncio.gather(*(clients.stream(tokens=tokens) for _ in range(count)))
        while not streams.done():
            ids -= {row.id for row in await asyncio.to_thread(arena.cluster.sql, query)}
            await asyncio.wait([streams], timeout=0.2)
        problems += [f"{r.tag} was {r.fate}" for r in await streams if r.fate != Fate.ANSWERED]
        if not ids:
            break
    return problems + [f"{worker} no longer fills its slots" for worker in ids]


def _unready_gateways(arena: Arena) -> Iterator[str]:
    for gateway in arena.gateways:
        try:
            httpx2.get(f"{gateway.role.url}/ready", timeout=30, trust_env=False).raise_for_status()
        except httpx2.HTTPError as error:
            yield f"the gateway at {gateway.role.url} is not ready: {error}"


async def _leaked_slots(arena: Arena) -> list[str]:
    """Only a worker knows how many of its slots it takes to be in use. It tells when it stops."""
    await asyncio.sleep(2)  # a client may have its answer just before the worker lets go of the job
    roles = [worker.role for worker in arena.workers]
    await asyncio.gather(*(asyncio.to_thread(role.stop) for role in roles))
    return [leak for r in roles for leak in audit.leaked_slots(r.worker_id, r.log.read_text())]

"""One round: load, faults, time to settle, and the audit."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from benchmarks.chaos import recovery
from benchmarks.chaos.arena import Arena
from benchmarks.chaos.faults import (
    OF_THE_REST,
    OF_WORKERS,
    Fault,
    Scene,
    kill_gateway,
    kill_gateway_and_worker,
)
from benchmarks.cluster import Cluster
from benchmarks.servers import PostgreSQL, RabbitMQ
from benchmarks.traffic import audit, chats, responses, resuming
from benchmarks.traffic.client import Client, Kind
from benchmarks.traffic.records import Cause, Record
from radixq_shared.broker.queues import DEAD_LETTERS

log = logging.getLogger(__name__)

CLIENTS = 48
MIX: dict[Kind, float] = {
    chats.stream: 50,
    resuming.resumable_stream: 40,
    chats.plain: 20,
    chats.detached: 12,
    responses.background_stream: 10,
    chats.impatient: 7,
    chats.batch: 0.5,
}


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

    def resumed_after(self, cause: Cause) -> list[Record]:
        return [record for record in self.records if record.resumed_after(cause)]

    def resumed_on_another_worker(self) -> list[Record]:
        """The streams that outlived their gateway, and had more than one attempt too."""
        moved = {job.id for job in self.jobs if job.attempts > 1}
        return [r for r in self.resumed_after(Cause.LOST_CONNECTION) if r.job_id in moved]


async def play(plan: Plan, rabbitmq: RabbitMQ, postgresql: PostgreSQL, folder: Path) -> Report:
    with Cluster(rabbitmq.url, postgresql.new_database(), folder) as cluster:
        audit.count_endings(cluster)
        arena = Arena(cluster, rabbitmq, postgresql, *["--forget-checkpoints"] * plan.sabotage)
        client = Client(cluster.model, lambda: [g.role.url for g in arena.gateways], plan.seed)
        report = Report(client.records)
        dead_letters = (await asyncio.to_thread(rabbitmq.messages)).get(DEAD_LETTERS.name, 0)
        try:
            await arena.start()
            await _attack(plan, arena, client, report)
            cluster.database.close()  # its connections may be from before a restart
            report.violations += await recovery.violations(arena, client, dead_letters)
            report.jobs = audit.stored_jobs(cluster)
            report.violations += audit.violations(report.records, report.jobs, arena.lost_gateways)
            report.violations += audit.tracebacks(cluster.roles)
            report.violations += coverage_gaps(report)
        finally:
            await client.close()
            await arena.close()
        return report


async def _attack(plan: Plan, arena: Arena, client: Client, report: Report) -> None:
    is_over = False

    async def send_requests() -> None:
        while not is_over or client.num_accepted < plan.requests:
            await client.send_any(MIX)

    async def inject(faults: list[Fault], seed: str) -> None:
        scene = Scene(arena, client, random.Random(seed), plan.longest)
        for fault in faults:
            await asyncio.sleep(scene.draw.uniform(0.05, 0.15) * plan.longest + 0.5)
            log.info("%s, after %d requests", fault.__name__, client.num_accepted)
            await fault(scene)
            report.faults[fault.__name__] += 1

    schedule = list(islice(_shuffled(plan), plan.faults))
    async with asyncio.TaskGroup() as load:
        for _ in range(CLIENTS):
            load.create_task(send_requests())
        async with asyncio.TaskGroup() as series:
            for index, kinds in enumerate((OF_WORKERS, OF_THE_REST)):
                ours = [fault for fault in schedule if fault in kinds]
                series.create_task(inject(ours, f"{plan.seed}/{index}"))
        is_over = True


def coverage_gaps(report: Report) -> Iterator[str]:
    """A round in which no stream had to resume says nothing about resuming."""
    kills = (report.faults[fault.__name__] for fault in (kill_gateway, kill_gateway_and_worker))
    if any(kills) and not report.resumed_after(Cause.LOST_CONNECTION):
        yield "no stream resumed after its gateway was killed"


def _shuffled(plan: Plan) -> Iterator[Fault]:
    kinds = [f for f in OF_WORKERS + OF_THE_REST if not plan.only or f.__name__ in plan.only]
    draw = random.Random(plan.seed)
    while kinds:
        yield from draw.sample(kinds, len(kinds))

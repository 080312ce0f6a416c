"""One round: load, faults, time to settle, and the audit."""

import asyncio
import logging
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.chaos import faults, recovery
from benchmarks.chaos.arena import Arena
from benchmarks.chaos.faults.gateways import kill_gateway, kill_gateway_and_worker
from benchmarks.chaos.faults.scene import Fault, Scene
from benchmarks.chaos.infrastructure import Infrastructure
from benchmarks.chaos.report import Report
from benchmarks.chaos.watch import Watch
from benchmarks.cluster import Cluster
from benchmarks.processes import Launcher
from benchmarks.traffic import audit, chats, responses, resuming
from benchmarks.traffic.client import Client, Kind
from benchmarks.traffic.records import Cause, Journal
from radixq_shared.store.tenants import keys
from radixq_shared.store.tenants.tenants import Quota

log = logging.getLogger(__name__)

MIX: dict[Kind, float] = {
    chats.stream: 50,
    resuming.resumable_stream: 40,
    chats.plain: 20,
    chats.detached: 12,
    responses.background_stream: 10,
    chats.impatient: 7,
    chats.batch: 0.5,
}
# Flags with which workers misbehave, to show that the audit notices.
SABOTAGE = {"checkpoints": ["--forget-checkpoints"], "memory": ["--leak-bytes", "50000"]}
WATCH_SECONDS = 2
PROGRESS_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int = 0
    faults: int = len(faults.ALL)
    requests: int = 0  # the load goes on until at least this many have been accepted
    clients: int = 48
    longest: float = 20
    memory_after: float = 600  # in a shorter round, growth may only be warm-up
    only: Sequence[str] = ()
    sabotage: str | None = None

    @property
    def disk_megabytes(self) -> int:
        return 200 + max(self.requests // 40, self.faults * self.clients // 20)


def _launch_nicely(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """On cores that a fleet of equal priority keeps busy, a RabbitMQ node is very slow to start."""
    return subprocess.Popen(["nice", *command], **options)


async def play(
    plan: Plan, servers: Infrastructure, folder: Path, launch: Launcher = _launch_nicely
) -> Report:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))  # they mostly wait
    url = servers.postgresql.url(servers.postgresql.primary.new_database())
    async with AsyncExitStack() as stack:
        cluster = stack.enter_context(Cluster(servers.rabbitmq.url, url, folder, launch))
        audit.count_endings(cluster)
        flags = SABOTAGE[plan.sabotage] if plan.sabotage else []
        arena = stack.enter_context(closing(Arena(cluster, servers, folder, plan.clients, flags)))
        scene = _set_scene(plan, arena, stack)
        await arena.start()
        report = Report(scene.client.records)
        await _attack(plan, scene, report)
        cluster.database.close()  # its connections may be from before a restart
        if report.memory.seconds >= plan.memory_after:
            report.is_memory_judged = True
            report.add(report.memory.violations())
        log.info("The load is over. Waiting for the fleet to settle, and auditing every job.")
        report.add(await recovery.violations(arena, scene.client))
        report.jobs = audit.stored_jobs(cluster)
        report.add(audit.violations(report.records, report.jobs, arena.lost_gateways))
        report.add(audit.tracebacks(cluster.roles))
        report.add(coverage_gaps(report))
        return report


def coverage_gaps(report: Report) -> Iterator[str]:
    """A round in which no stream had to resume says nothing about resuming."""
    kills = (report.faults[fault.__name__] for fault in (kill_gateway, kill_gateway_and_worker))
    if any(kills) and not report.resumed_after(Cause.LOST_CONNECTION):
        yield "no stream resumed after its gateway was killed"


def _set_scene(plan: Plan, arena: Arena, stack: AsyncExitStack) -> Scene:
    journal = Journal()

    def new_client(name: str, quota: Quota, gateways: slice) -> Client:
        def urls() -> list[str]:
            return [gateway.role.url for gateway in arena.gateways[gateways]]

        client = Client(arena.cluster.model, urls, plan.seed, journal)
        stack.push_async_callback(client.close)
        with arena.cluster.database.writing() as connection:
            client.use_key(keys.create(connection, name, False, quota))
        return client

    return Scene(
        arena,
        new_client("ordinary", Quota(), slice(None)),
        new_client("neighbour", Quota(), slice(1)),
        new_client("limited", Quota(requests_per_minute=1), slice(1)),
        random.Random(plan.seed),
        plan.longest,
    )


async def _attack(plan: Plan, scene: Scene, report: Report) -> None:
    journal, is_over = scene.client.journal, False

    async def send_requests() -> None:
        while not is_over or journal.num_accepted < plan.requests:
            try:
                await scene.client.send_any(MIX)
            except Exception as error:
                log.exception("A client failed")
                report.add([f"a client could not make sense of an answer: {error!r}"])

    schedule = list(islice(faults.shuffled(plan.seed, plan.only), plan.faults))
    async with asyncio.TaskGroup() as group:
        observers = [
            group.create_task(observe(scene, report))
            for observe in (_watch, _sample_memory, _log_progress)
        ]
        load = [group.create_task(send_requests()) for _ in range(plan.clients)]
        async with asyncio.TaskGroup() as series:
            for index, kinds in enumerate(faults.SERIES):
                own = replace(scene, draw=random.Random(f"{plan.seed}/{index}"))
                ours = [fault for fault in schedule if fault in kinds]
                series.create_task(_inject(ours, own, plan.requests, report))
        is_over = True
        await asyncio.wait(load)
        for observer in observers:
            observer.cancel()


async def _inject(series: list[Fault], scene: Scene, requests: int, report: Report) -> None:
    """A series keeps pace with the `requests`, so that the last of them meet faults too."""
    journal = scene.client.journal
    for index, fault in enumerate(series):
        await asyncio.sleep(scene.draw.uniform(0.05, 0.15) * scene.longest + 0.5)
        while journal.num_accepted < requests * index / len(series):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        name, start = fault.__name__, time.monotonic()
        log.info("%s begins", name)
        try:
            await fault(scene)
        except Exception as error:
            log.exception("%s failed", name)
            report.add([f"{name} failed after {journal.num_accepted} requests: {error!r}"])
        else:
            log.info("%s is over after %.0f s", name, time.monotonic() - start)
            report.faults[name] += 1


async def _watch(scene: Scene, report: Report) -> None:
    watch = Watch(scene.arena, scene.client.journal)
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        report.add(await watch.new_violations())


async def _sample_memory(scene: Scene, report: Report) -> None:
    arena = scene.arena
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        report.memory.sample(member.role for member in arena.gateways + arena.workers + arena.tasks)


async def _log_progress(scene: Scene, report: Report) -> None:
    journal = scene.client.journal
    while True:
        before = journal.num_accepted
        await asyncio.sleep(PROGRESS_SECONDS)
        log.info(
            "PROGRESS: %.0f s, %d requests (%.0f a second now), %d faults, %d violations; MB: %s",
            time.monotonic() - report.started_at,
            journal.num_accepted,
            (journal.num_accepted - before) / PROGRESS_SECONDS,
            report.faults.total(),
            len(report.violations),
            ", ".join(f"{each.kind} {mb[-1]:.0f}" for each, mb in report.memory.floors().items()),
        )

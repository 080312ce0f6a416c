"""The fleet under attack. Each of its processes reaches the servers through links of its own."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from benchmarks.chaos.infrastructure import Infrastructure
from benchmarks.chaos.links import Link
from benchmarks.cluster import Cluster
from benchmarks.processes import Role

WORKERS, GATEWAYS = 4, 2
ENGINE_TIMEOUT = 3


@dataclass(eq=False)
class Member:
    role: Role
    broker: Link
    database: Link

    @property
    def is_alive(self) -> bool:
        return self.role.process.poll() is None

    async def kill(self) -> None:
        self.role.process.kill()
        await asyncio.to_thread(self.role.process.wait)
        self.broker.close()
        self.database.close()


class Arena:
    """The first worker, the first gateway and `tasks` are *veterans*. No fault ends them, so that a
    leak has the whole round to show."""

    def __init__(
        self,
        cluster: Cluster,
        servers: Infrastructure,
        folder: Path,
        clients: int,
        worker_flags: Sequence[object] = (),
    ) -> None:
        self.cluster = cluster
        self.servers = servers
        self.slots = clients // 2  # of each worker
        self.max_queued = max(clients, 80)
        self.workers: list[Member] = []
        self.gateways: list[Member] = []
        self.tasks: list[Member] = []
        self.lost_gateways: set[str] = set()  # the URLs of those that were killed or stopped
        self.queues_made_at = 0.0
        # Held while a worker that has joined for one fault must live, or while any worker may die.
        self.workers_lives = asyncio.Lock()
        # A gateway that stops while the database is down answers with 500s, as documented.
        self.database_or_drain = asyncio.Lock()
        self._folder = folder
        self._worker_flags = worker_flags
        self._links: list[Link] = []
        urls = [servers.pooler.url(cluster.database_url), cluster.database_url]
        self._database_urls = {name: cycle(urls) for name in ("worker", "gateway", "tasks")}

    async def start(self) -> None:
        async with asyncio.TaskGroup() as group:
            for add in [self.add_worker] * WORKERS + [self.add_gateway] * GATEWAYS:
                group.create_task(add())
            self.tasks.append(await self._join(self.cluster.tasks))
        self.queues_made_at = time.monotonic()

    def close(self) -> None:
        for link in self._links:
            link.close()

    async def add_worker(self) -> None:
        self.workers.append(await self.new_worker())

    async def new_worker(self) -> Member:
        flags = ["--max-running", self.slots, "--engine-timeout", ENGINE_TIMEOUT]
        return await self._join(
            self.cluster.worker, *flags, "--drain-timeout", 1, *self._worker_flags
        )

    async def add_gateway(self) -> None:
        flags = ["--max-queued", self.max_queued, "--worker-wait", 120, "--drain-timeout", 0.5]
        self.gateways.append(await self._join(self.cluster.gateway, *flags))

    async def _join(self, start: Callable[..., Role], *flags: object) -> Member:
        """Every other process of a role uses the pooler, and the rest list both servers. One that
        starts during an outage exits, so try again as a supervisor would."""
        urls = self.cluster.broker_url, next(self._database_urls[start.__name__])
        broker, database = [await asyncio.to_thread(Link, url, self._folder) for url in urls]
        self._links += [broker, database]
        deadline = time.monotonic() + 180
        while True:
            role = start("--broker", broker.url, "--database", database.url, *flags)
            try:
                return Member(await asyncio.to_thread(role.wait_until_ready), broker, database)
            except RuntimeError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(3)

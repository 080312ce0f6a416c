"""The fleet under attack. Each of its processes reaches the servers through links of its own."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.chaos.links import Link
from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from benchmarks.servers import PostgreSQL, RabbitMQ

WORKERS, GATEWAYS = 4, 2
SLOTS = 24
MAX_QUEUED = 80
ENGINE_TIMEOUT = 3


@dataclass(eq=False)
class Member:
    role: Role
    broker: Link
    database: Link

    async def kill(self) -> None:
        self.role.process.kill()
        await asyncio.to_thread(self.role.process.wait)
        await self.broker.close()
        await self.database.close()


class Arena:
    def __init__(
        self, cluster: Cluster, rabbitmq: RabbitMQ, postgresql: PostgreSQL, *worker_flags: str
    ) -> None:
        self.cluster = cluster
        self.rabbitmq = rabbitmq
        self.postgresql = postgresql
        self.workers: list[Member] = []
        self.gateways: list[Member] = []
        self.lost_gateways: set[str] = set()  # the URLs of those that were killed or stopped
        self.queues_made_at = 0.0
        self._worker_flags = worker_flags

    async def start(self) -> None:
        tasks = self.cluster.tasks()
        await asyncio.gather(
            *(self.add_worker() for _ in range(WORKERS)),
            *(self.add_gateway() for _ in range(GATEWAYS)),
            asyncio.to_thread(tasks.wait_until_ready),
        )
        self.queues_made_at = time.monotonic()

    async def close(self) -> None:
        await asyncio.gather(*(member.kill() for member in self.workers + self.gateways))

    async def add_worker(self) -> None:
        self.workers.append(await self.new_worker())

    async def new_worker(self) -> Member:
        flags = ["--max-running", SLOTS, "--engine-timeout", ENGINE_TIMEOUT, "--drain-timeout", 1]
        return await self._join(self.cluster.worker, *flags, *self._worker_flags)

    async def add_gateway(self) -> None:
        flags = ["--max-queued", MAX_QUEUED, "--worker-wait", 120, "--drain-timeout", 0.5]
        self.gateways.append(await self._join(self.cluster.gateway, *flags))

    async def _join(self, start: Callable[..., Role], *flags: object) -> Member:
        """A process that starts during an outage exits, so try again as a supervisor would."""
        broker = await Link.open(self.cluster.broker_url, self.rabbitmq.port)
        database = await Link.open(self.cluster.database_url, self.postgresql.port)
        deadline = time.monotonic() + 180
        while True:
            role = start("--broker", broker.url, "--database", database.url, *flags)
            try:
                return Member(await asyncio.to_thread(role.wait_until_ready), broker, database)
            except RuntimeError:
                self.cluster.roles.remove(role)
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(3)

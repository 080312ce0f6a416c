"""Streaming clients, a gateway, RabbitMQ, a worker and SQL, each in its own process."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import radixq_migrations
from benchmarks.http_load import stream_all
from benchmarks.jobs import Job, Trace
from benchmarks.processes import Role
from radixq_shared import messages
from radixq_shared.broker import RabbitBroker
from radixq_shared.store import Database


@dataclass(frozen=True)
class WholeStack:
    url: str
    model: str
    broker: str
    worker: str
    startup_seconds: float

    def run(self, jobs: Sequence[Job]) -> list[Trace]:
        asyncio.run(self._flush_caches())
        return stream_all(self.url, self.model, jobs)

    async def _flush_caches(self) -> None:
        broker = await RabbitBroker.connect(self.broker)
        broker.send(self.worker, messages.encode(messages.FlushCaches()))
        await asyncio.sleep(0.5)
        await broker.close()


@contextmanager
def whole_stack(
    model: str,
    worker_flags: Sequence[str],
    broker: str,
    database: str,
    logs: Path,
    gateway_flags: Sequence[str] = (),
) -> Iterator[WholeStack]:
    with closing(Database(database)) as opened:
        radixq_migrations.upgrade(opened)
    name, backends = f"benchmark-{uuid4().hex[:8]}", ["--broker", broker, "--database", database]
    arguments = ["worker", model, "--served-model-name", name, *worker_flags, *backends]
    start = time.perf_counter()
    with (
        Role(["gateway", "--port", 0, *gateway_flags, *backends], logs / "gateway.log") as gateway,
        Role(arguments, logs / "worker.log") as worker,
    ):
        yield WholeStack(gateway.url, name, broker, worker.worker_id, time.perf_counter() - start)

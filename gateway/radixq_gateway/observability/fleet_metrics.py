"""The whole fleet's gauges, read from SQL for each scrape. Every gateway reports the same."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from radixq_shared.broker import Broker
from radixq_shared.store import Store, StoreUnavailable, processes
from radixq_shared.store.processes import Process, ProcessRole
from radixq_shared.store.reports import overview
from radixq_shared.store.reports.overview import LOST, Queue, WorkerStatus
from radixq_shared.store.workers import WorkerState

# Well within Prometheus's own 10 s, so that a silent database costs only these gauges.
PATIENCE_SECONDS = 4
_STATES = (*(state for state in WorkerState if state != WorkerState.STOPPED), LOST)
# Each is the sum of one attribute over a model's ready workers.
_SUMS = {
    "slots": ("slots", "Sequences that the ready workers can run at once."),
    "running": ("sequences", "Sequences that run or wait in their engines."),
    "kv_total": ("kv_capacity_tokens", "The size of their KV pools."),
    "kv_used": ("kv_used_tokens", "What running sequences hold of those."),
}


@dataclass(frozen=True)
class FleetGauges(Collector):
    broker_up: bool
    rows: tuple[list[Queue], list[WorkerStatus], list[Process]] | None  # None if SQL did not answer

    @classmethod
    async def read(cls, store: Store, broker: Broker) -> Self:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return cls(broker.ready, await store.browse(_rows))
        except (StoreUnavailable, TimeoutError):
            return cls(broker.ready, None)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("radixq_broker_up", "Whether it takes jobs.", self.broker_up)
        yield GaugeMetricFamily("radixq_database_up", "Whether it answered.", bool(self.rows))
        if self.rows:  # otherwise absent, since zeros would tell an autoscaler to stop every worker
            queues, workers, running = self.rows
            yield _of_processes(running)
            yield from _of_queues(queues)
            yield from _of_workers([queue.model for queue in queues], workers)


@dataclass(frozen=True)
class WantedGauge(Collector):
    """Unlike the other gauges, it outlasts an outage of the database."""

    counts: dict[str, int]

    def collect(self) -> Iterator[Metric]:
        gauge = _gauge("wanted_workers", "How many workers an autoscaler should run.")
        for model, count in self.counts.items():
            gauge.add_metric([model], count)
        yield gauge


def _rows(connection: Connection) -> tuple[list[Queue], list[WorkerStatus], list[Process]]:
    return overview.queues(connection), overview.fleet(connection), processes.alive(connection)


def _of_processes(running: list[Process]) -> Metric:
    count = GaugeMetricFamily("radixq_processes", "Live gateways and tasks.", labels=["role"])
    for role in ProcessRole:
        count.add_metric([role], sum(process.role == role for process in running))
    return count


def _of_queues(queues: list[Queue]) -> list[Metric]:
    depth = _gauge("queue_depth", "Jobs that wait for a worker.", "lane")
    age = _gauge("queue_oldest_age_seconds", "Since the oldest of them was accepted.", "lane")
    running = _gauge("jobs_running", "Jobs that a worker has claimed.")
    for queue in queues:
        depth.add_metric([queue.model, "interactive"], queue.waiting)
        depth.add_metric([queue.model, "batch"], queue.batch_waiting)
        age.add_metric([queue.model, "interactive"], queue.oldest_seconds)
        age.add_metric([queue.model, "batch"], queue.batch_oldest_seconds)
        running.add_metric([queue.model], queue.running)
    return [depth, age, running]


def _of_workers(models: list[str], workers: list[WorkerStatus]) -> list[Metric]:
    count = _gauge("workers", "Workers, by their latest heartbeat.", "state")
    sums = {attribute: _gauge(*naming) for attribute, naming in _SUMS.items()}
    for model in models:
        ours = [worker for worker in workers if worker.model == model]
        for state in _STATES:
            count.add_metric([model, state], sum(worker.state == state for worker in ours))
        ready = [worker for worker in ours if worker.state == WorkerState.READY]
        for attribute, gauge in sums.items():
            gauge.add_metric([model], sum(getattr(worker, attribute) for worker in ready))
    return [count, *sums.values()]


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"radixq_{name}", meaning, labels=["model", *labels])

"""A fresh fleet for each measurement, on the same two servers."""

import resource
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from benchmarks.scaling.caller import Caller
from benchmarks.scaling.meter import Meter, family
from benchmarks.servers import PostgreSQL, RabbitMQ

Figures = dict[str, object]


@dataclass(frozen=True)
class Setup:
    cluster: Cluster
    gateway: Role
    workers: list[Role]
    caller: Caller


class Bench:
    def __init__(self, rabbitmq: RabbitMQ, postgresql: PostgreSQL) -> None:
        self._rabbitmq = rabbitmq
        self._postgresql = postgresql
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))

    @contextmanager
    def fleet(
        self, count: int, worker_flags: Sequence[object] = (), gateway_flags: Sequence[object] = ()
    ) -> Iterator[Setup]:
        urls = self._rabbitmq.url, self._postgresql.new_database()
        with tempfile.TemporaryDirectory() as folder, Cluster(*urls, Path(folder)) as cluster:
            workers = [cluster.worker(*worker_flags) for _ in range(count)]
            cluster.wait_until_ready()
            gateway = cluster.gateway(*gateway_flags)
            yield Setup(cluster, gateway, workers, Caller(gateway.url, cluster.model))

    def meter(self, setup: Setup) -> Meter:
        services = [psutil.Process(worker.process.pid) for worker in setup.workers]
        return Meter(
            {
                "gateway": family(setup.gateway.process.pid),
                "services": services,
                "engines": [engine for service in services for engine in service.children()],
                "rabbitmq": family(self._rabbitmq.pid),
                "postgresql": family(self._postgresql.pid),
                "client": [psutil.Process()],
            }
        )

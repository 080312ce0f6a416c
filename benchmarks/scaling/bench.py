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

_GATEWAYS = ("gateway", "second_gateway")


@dataclass(frozen=True)
class Setup:
    cluster: Cluster
    gateways: list[Role]
    workers: list[Role]
    caller: Caller

    @property
    def gateway(self) -> Role:
        return self.gateways[0]


class Bench:
    def __init__(self, rabbitmq: RabbitMQ, postgresql: PostgreSQL) -> None:
        self._rabbitmq = rabbitmq
        self._postgresql = postgresql
        for user in ("workers", *_GATEWAYS):  # PostgreSQL counts each user's statements apart
            postgresql.add_user(user)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))

    @contextmanager
    def fleet(
        self,
        count: int,
        worker_flags: Sequence[object] = (),
        gateway_flags: Sequence[object] = (),
        gateways: int = 1,
    ) -> Iterator[Setup]:
        urls = self._rabbitmq.url, self._postgresql.new_database()
        with tempfile.TemporaryDirectory() as folder, Cluster(*urls, Path(folder)) as cluster:
            database = _as_user("workers", cluster)
            workers = [cluster.worker(*database, *worker_flags) for _ in range(count)]
            cluster.wait_until_ready()
            started = [
                cluster.gateway(*_as_user(name, cluster), *gateway_flags).wait_until_ready()
                for name in _GATEWAYS[:gateways]
            ]
            yield Setup(cluster, started, workers, Caller(started[0].url, cluster.model))

    def meter(self, setup: Setup) -> Meter:
        services = [psutil.Process(worker.process.pid) for worker in setup.workers]
        return Meter(
            {
                **{
                    name: family(gateway.process.pid)
                    for name, gateway in zip(_GATEWAYS, setup.gateways, strict=False)
                },
                "services": services,
                "engines": [engine for service in services for engine in service.children()],
                "rabbitmq": family(self._rabbitmq.pid),
                "postgresql": family(self._postgresql.pid),
                "client": [psutil.Process()],
            }
        )


def _as_user(user: str, cluster: Cluster) -> tuple[str, str]:
    return "--database", cluster.database_url.replace("//radixq@", f"//{user}@")

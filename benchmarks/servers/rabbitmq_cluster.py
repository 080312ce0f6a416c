"""Three RabbitMQ nodes that form a cluster."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from benchmarks.servers.rabbitmq import RabbitMQ, port_mapper


class RabbitMQCluster:
    """Kill, start, freeze and thaw its `nodes` one at a time: a quorum needs two of the three."""

    def __init__(
        self, folder: Path, prefix: Path, epmd_port: int, settings: Mapping[str, object]
    ) -> None:
        first = RabbitMQ(folder / "node1", prefix, epmd_port, settings)
        joining = {
            "cluster_formation.peer_discovery_backend": "classic_config",
            "cluster_formation.classic_config.nodes.1": first.name,
            **settings,
        }
        others = [RabbitMQ(folder / f"node{n}", prefix, epmd_port, joining) for n in (2, 3)]
        self.nodes = [first, *others]
        self.url = ",".join(node.url for node in self.nodes)

    @classmethod
    @contextmanager
    def running(
        cls, prefix: Path = Path("/usr"), settings: Mapping[str, object] | None = None
    ) -> Iterator[Self]:
        with TemporaryDirectory(prefix="radixq-rabbitmq-") as folder, port_mapper(prefix) as epmd:
            cluster = cls(Path(folder), prefix, epmd, settings or {})
            try:
                for node in cluster.nodes:  # they join one at a time
                    node.start()
                yield cluster
            finally:
                for node in cluster.nodes:
                    node.kill()

    def start(self) -> None:
        """Start the nodes that are down, all at once, because each may wait for the others."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(RabbitMQ.start, [node for node in self.nodes if not node.is_running]))

    def messages(self) -> dict[str, int]:
        return self._running_node().messages()

    def deaths(self, queue: str) -> list[str]:
        return self._running_node().deaths(queue)

    def _running_node(self) -> RabbitMQ:
        return next(node for node in self.nodes if node.is_running)

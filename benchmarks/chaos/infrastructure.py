"""The servers of a round: a RabbitMQ cluster, and replicated PostgreSQL with a pooler."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.servers import PgBouncer, PostgreSQL, PostgreSQLPair, RabbitMQCluster
from benchmarks.servers.postgresql import USER
from benchmarks.small_disk import SmallDisk


@dataclass(frozen=True)
class Infrastructure:
    rabbitmq: RabbitMQCluster
    postgresql: PostgreSQLPair
    pooler: PgBouncer
    disks: dict[PostgreSQL, SmallDisk]  # which hold the tables. The WAL is elsewhere.

    @classmethod
    @contextmanager
    def running(cls, disk_megabytes: int, rabbitmq_prefix: Path = Path("/usr")) -> Iterator[Self]:
        with ExitStack() as stack:
            enter = stack.enter_context
            disks = [enter(SmallDisk.mounted(disk_megabytes, USER)) for _ in range(2)]
            pair = enter(PostgreSQLPair.running([disk.path / "tables" for disk in disks]))
            # By default it would prolong each outage by up to 15 s.
            pooler = enter(PgBouncer.running(pair.primary.port, server_login_retry=1))
            rabbitmq = enter(RabbitMQCluster.running(rabbitmq_prefix))
            yield cls(rabbitmq, pair, pooler, {pair.primary: disks[0], pair.standby: disks[1]})

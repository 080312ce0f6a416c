"""The queues on RabbitMQ.

Redeclaring a queue with other arguments fails, so the arguments below must never change, and
nothing tunable belongs among them.

Several fleets can share a virtual host. A pool's name includes a hash of the fleet's id, and the
name of a worker or an inbox has a random part. Only the dead letters are common to all fleets.

A quorum queue outlives any one node of a cluster. A classic queue lives on a single node, and while
that node is down its name can be neither used nor freed. So each classic queue has spare names: its
consumer moves on to the next, and senders address them all.
"""

from dataclasses import dataclass
from typing import Any

from radixq_shared.broker.base import SPILL_SECONDS, Route

SPARE_NAMES = 2  # as many nodes as a cluster of five can lose


@dataclass(frozen=True)
class Queue:
    name: str
    arguments: dict[str, Any]

    @property
    def is_quorum(self) -> bool:
        return bool(self.arguments["x-queue-type"] == "quorum")

    @property
    def names(self) -> list[str]:
        spares = 0 if self.is_quorum else SPARE_NAMES
        return [self.name, *(f"{self.name}.{number + 1}" for number in range(spares))]


# No process reads this queue: the sweep republishes any job whose message ends up here. The latest
# messages are kept for an operator, and each names the queue that it came from.
DEAD_LETTERS = Queue("radixq.dead", {"x-queue-type": "quorum", "x-max-length": 10_000})


def work_queue(route: Route) -> Queue:
    arguments = {
        "x-queue-type": "quorum",
        "x-expires": 86_400_000,  # pools come and go; the sweep republishes what a queue loses
        "x-delivery-limit": 20,
        "x-overflow": "reject-publish",
        "x-dead-letter-strategy": "at-least-once",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": DEAD_LETTERS.name,
    }
    return Queue(f"radixq.work.{route.lane}.{route.pool}", arguments)


def own_queue(route: Route, worker: str) -> Queue:
    # Durable and not exclusive, so that what its worker held spills when the worker dies.
    arguments = {
        "x-queue-type": "classic",
        "x-expires": 120_000,
        "x-message-ttl": round(1000 * SPILL_SECONDS),
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": work_queue(route).name,
    }
    return Queue(f"radixq.own.{worker}", arguments)


def inbox_queue(address: str, keeps: bool = True) -> Queue:
    ttl = 60_000 if keeps else 0  # with 0, a message goes straight to the consumer or is dropped
    # Durable, so that it outlives a reconnection, and because 4.3 refuses transient queues.
    arguments = {"x-queue-type": "classic", "x-expires": 120_000, "x-message-ttl": ttl}
    return Queue(f"radixq.inbox.{address}", arguments)

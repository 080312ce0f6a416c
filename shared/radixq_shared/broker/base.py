"""The broker's contract.

Work is delivered at least once, in order, to one of its route's consumers. What was unsettled when
the broker crashed may come again behind later work. An inbox takes messages for one process, in
order, and may lose them: whatever matters can also be found in SQL.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, Protocol

# How long work waits in a worker's own queue before it spills to the shared one.
SPILL_SECONDS = 0.2


class Lane(StrEnum):
    """Each lane has its own queue, because a queue cannot let one message overtake another."""

    RESUMED = "resumed"  # interactive jobs that have had their turn, or were meant for one worker
    INTERACTIVE = "interactive"
    BATCH = "batch"


class Route(NamedTuple):
    """Names a work queue."""

    pool: str
    lane: Lane


class BrokerUnavailable(ConnectionError):
    """The broker did not confirm the operation. It may or may not have happened."""


class Delivery(Protocol):
    """A work message. Until it is settled, it comes again if its consumer's connection is lost.

    Only the first way in which it is settled counts.
    """

    body: bytes

    def ack(self) -> None: ...

    def set_aside(self) -> None:
        """Settle a message that can never be handled."""

    def give_back(self) -> None:
        """Settle the message by returning it to its queue."""

    async def is_unacked(self) -> bool:
        """Ask the broker whether this consumer still holds the message."""


class Subscription(Protocol):
    async def cancel(self) -> None:
        """Stop receiving. What has been delivered can still be settled."""


class Broker(Protocol):
    @property
    def ready(self) -> bool:
        """Whether a publish can be expected to succeed now."""

    async def publish(self, route: Route, body: bytes, worker: str | None = None) -> None:
        """Queue work, and return once the broker has taken responsibility for it.

        Work for a `worker` goes to its own queue, and on to the route's if it is full or gone.
        """

    async def consume(
        self,
        route: Route,
        prefetch: int,
        on_delivery: Callable[[Delivery], None],
        worker: str | None = None,
    ) -> Subscription:
        """Receive the route's work or a worker's own, with at most `prefetch` unsettled."""

    async def backlog(self, route: Route) -> int:
        """How many work messages wait for a consumer."""

    def send(self, address: str, body: bytes) -> None:
        """Put a message in an inbox, without waiting and without a guarantee."""

    async def listen(
        self, address: str, on_message: Callable[[bytes], None], keeps: bool = True
    ) -> Subscription:
        """Open an inbox. Unless it `keeps` them, messages never wait in the broker."""

    async def close(self) -> None: ...

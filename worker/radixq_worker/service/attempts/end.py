"""The ways in which an attempt can end, and the signal that ends it."""

import asyncio
from collections.abc import Coroutine
from enum import Enum, auto
from typing import Any, TypeVar

T = TypeVar("T")


class AttemptEnd(Enum):
    COMPLETED = auto()
    CANCELLED = auto()
    EXPIRED = auto()
    OUTGROWN = auto()  # the job needs a longer context, which another pool has
    CRASHED = auto()  # the engine died while it had the job
    HANDED_OVER = auto()  # the job goes back to the queue, as when the worker stops
    DISOWNED = auto()  # the job was ended from outside, or a later attempt owns it


class EndSignal(asyncio.Future[AttemptEnd]):
    """Resolves when an attempt must end. Any part of the worker may set it."""

    def set(self, reason: AttemptEnd) -> None:
        """The first reason wins."""
        if not self.done():
            self.set_result(reason)

    async def interrupts(self, work: Coroutine[Any, Any, T]) -> T | None:
        """The work's result, or None if the signal cut it short."""
        task = asyncio.create_task(work)
        either: list[asyncio.Future[Any]] = [task, self]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.wait([task])
        return None if task.cancelled() else task.result()

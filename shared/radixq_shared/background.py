"""Tasks that nobody awaits, but that somebody must own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from radixq_shared.errors import first_line
from radixq_shared.supervision import essential_task

log = logging.getLogger(__name__)


class Background:
    """Keeps its tasks alive, logs their failures, and ends them on `close`.

    Unlike in a `TaskGroup`, one task's failure leaves the others running. An outage of the store
    or the broker (a `ConnectionError`) is expected, so it gets one line and no traceback.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object]] = set()
        self._loops: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def repeat(self, work: Callable[[], Awaitable[object]], every: float) -> None:
        async def loop() -> None:
            while True:
                await asyncio.sleep(every)
                try:
                    await work()
                except Exception as error:
                    _report(error)

        self._loops.add(essential_task(loop(), getattr(work, "__qualname__", repr(work))))

    async def close(self, grace: float = 0) -> None:
        """Give spawned tasks `grace` seconds to end, then cancel everything."""
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                while self._tasks:  # one may spawn another
                    await asyncio.wait(self._tasks)
        remaining = [*self._tasks, *self._loops]
        for task in remaining:
            task.cancel()
        await asyncio.gather(*remaining, return_exceptions=True)

    def _reap(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            _report(error)


def _report(error: BaseException) -> None:
    if isinstance(error, ConnectionError):
        log.warning("%s", first_line(error))
    else:
        log.error("A background task failed", exc_info=error)

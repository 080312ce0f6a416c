"""A pool of threads that tenants share by the time that each has used."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
_Task = tuple[Future[Any], Callable[[], object]]


@dataclass
class _Account:
    """A tenant that has work. It is forgotten once it has none, so idle time earns no credit."""

    finished_seconds: float
    waiting: deque[_Task] = field(default_factory=deque)
    start_times: list[float] = field(default_factory=list)  # of its running tasks

    def used_seconds(self, now: float) -> float:
        return self.finished_seconds + sum(now - start for start in self.start_times)


class FairExecutor:
    """A free thread goes to the waiting tenant that has used the least time.

    One tenant may fill all `threads`. A running task cannot be stopped, so there are as many spare
    threads again, for tenants that have nothing running. At most `2 * threads` tasks run at once.
    """

    def __init__(
        self, threads: int, name: str = "", clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._threads = threads
        self._clock = clock
        self._pool = ThreadPoolExecutor(2 * threads, name)
        self._lock = threading.Lock()
        self._accounts: dict[Hashable, _Account] = {}
        self._num_running = 0

    async def run(
        self, tenant: Hashable, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """If the caller is cancelled before its turn, the function is never called."""
        return await asyncio.wrap_future(self.submit(tenant, function, *arguments))

    def submit(
        self, tenant: Hashable, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            if tenant not in self._accounts:
                now = self._clock()
                least = min((a.used_seconds(now) for a in self._accounts.values()), default=0.0)
                self._accounts[tenant] = _Account(least)
            self._accounts[tenant].waiting.append((future, partial(function, *arguments)))
            self._start_tasks()
        return future

    def close(self) -> None:
        """Cancel the tasks that wait. Those that are running finish in the background."""
        with self._lock:
            waiting = [future for each in self._accounts.values() for future, _ in each.waiting]
            for account in self._accounts.values():
                account.waiting.clear()
            self._pool.shutdown(wait=False)
        for future in waiting:
            future.cancel()

    def _start_tasks(self) -> None:
        while self._num_running < 2 * self._threads:
            now, needs_spare = self._clock(), self._num_running >= self._threads
            candidates = {
                tenant: (account.used_seconds(now), len(account.start_times))
                for tenant, account in self._accounts.items()
                if account.waiting and not (needs_spare and account.start_times)
            }
            if not candidates:
                return
            tenant = min(candidates, key=candidates.__getitem__)
            self._pool.submit(
                self._run_task, tenant, now, [self._accounts[tenant].waiting.popleft()]
            )
            self._accounts[tenant].start_times.append(now)
            self._num_running += 1

    def _run_task(self, tenant: Hashable, start: float, box: list[_Task]) -> None:
        # An error's traceback holds this frame and the pool's. If either held the future, the
        # task's arguments would stay in memory until the next garbage collection.
        future, call = box.pop()
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(call())
        except BaseException as error:  # a panic in a Rust library is no `Exception`
            future.set_exception(error)
        finally:
            del future, call
            self._finish(tenant, start)

    def _finish(self, tenant: Hashable, start: float) -> None:
        with self._lock:
            account = self._accounts[tenant]
            account.start_times.remove(start)
            account.finished_seconds += self._clock() - start
            self._num_running -= 1
            if not account.waiting and not account.start_times:
                del self._accounts[tenant]
            self._start_tasks()

"""The store for asynchronous callers, whose writes share commits."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from sqlalchemy import Connection, exc

from radixq_shared.errors import first_line
from radixq_shared.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")

MAX_GROUP = 32
BROWSE_SECONDS = 5
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


class StoreUnavailable(ConnectionError):
    """The database cannot be reached, or cannot do the work just now."""


class _Write(NamedTuple):
    operation: Callable[[Connection], Any]
    result: Future[Any]


class Store:
    """One thread commits whatever writes are waiting, in order. A lone write waits for nothing.

    A write that was submitted happens even if its caller is cancelled. It may run more than once,
    so it must do nothing but SQL.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._readers = ThreadPoolExecutor(2, thread_name_prefix="store-read")
        self._browsers = ThreadPoolExecutor(2, thread_name_prefix="store-browse")
        self._writer = threading.Thread(target=self._write_forever, name="store-write", daemon=True)
        self._writer.start()

    async def write(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()  # from here on it cannot be cancelled
        self._writes.put(_Write(lambda connection: operation(connection, *args, **kwargs), result))
        return await asyncio.wrap_future(result)

    async def read(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._readers,
            _run_alone,
            self._database.reading,
            lambda connection: operation(connection, *args, **kwargs),
        )

    async def browse(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A read for an operator. No request waits behind it, and a slow one is unavailable."""
        return await asyncio.get_running_loop().run_in_executor(
            self._browsers,
            _run_alone,
            lambda: self._database.browsing(BROWSE_SECONDS),
            lambda connection: operation(connection, *args, **kwargs),
        )

    async def write_patiently(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Wait out an outage, and leave it to others to report."""
        return await _until_available(lambda: self.write(operation, *args, **kwargs))

    async def read_patiently(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _until_available(lambda: self.read(operation, *args, **kwargs))

    def close(self) -> None:
        """Commit what is waiting, then stop."""
        self._writes.put(None)
        self._writer.join()
        self._readers.shutdown()
        self._browsers.shutdown(cancel_futures=True)

    def _write_forever(self) -> None:
        while True:
            group = [self._writes.get()]
            while len(group) < MAX_GROUP and not self._writes.empty():
                group.append(self._writes.get())
            if writes := [write for write in group if write is not None]:
                self._commit(writes)
            if len(writes) < len(group):
                return

    def _commit(self, writes: list[_Write]) -> None:
        try:
            with self._database.writing() as connection:
                values = [write.operation(connection) for write in writes]
        except Exception:
            self._commit_separately(writes)
        else:
            for write, value in zip(writes, values, strict=True):
                write.result.set_result(value)

    def _commit_separately(self, writes: list[_Write]) -> None:
        """Let one bad write, or a deadlock between two groups, fail nobody else."""
        for index, write in enumerate(writes):
            try:
                write.result.set_result(_run_alone(self._database.writing, write.operation))
            except StoreUnavailable as outage:
                for doomed in writes[index:]:  # each would only wait for the same timeout
                    doomed.result.set_exception(outage)
                return
            except Exception as error:
                write.result.set_exception(error)


async def _until_available(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await call()
        except StoreUnavailable:
            await asyncio.sleep(0.5)


def _run_alone(
    connect: Callable[[], AbstractContextManager[Connection]],
    operation: Callable[[Connection], T],
    retry: bool = True,
) -> T:
    try:
        with connect() as connection:
            return operation(connection)
    except (exc.DBAPIError, exc.TimeoutError) as error:
        is_cut_off = getattr(error, "connection_invalidated", False)
        if not is_cut_off and not isinstance(error, _OUTAGES):
            raise
        if retry and is_cut_off:
            return _run_alone(connect, operation, retry=False)  # the pool held a dead connection
        reason = first_line(getattr(error, "orig", error))
        raise StoreUnavailable(f"The database is unavailable: {reason}") from error

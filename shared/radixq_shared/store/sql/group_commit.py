"""The store for asynchronous callers, whose writes share commits."""

import asyncio
import os
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from sqlalchemy import Connection, exc

from radixq_shared.errors import first_line
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.store.sql.database import Database
from radixq_shared.store.sql.disk.errors import is_disk_full
from radixq_shared.store.sql.disk.watch import DiskWatch
from radixq_shared.store.sql.ledger import Commit, Ledger
from radixq_shared.store.sql.merging import Mergeable
from radixq_shared.store.sql.pacing import Pacer
from radixq_shared.store.sql.scrubbing import Scrubber
from radixq_shared.store.sql.slow_reads import Copies, SlowRead, counting, only_if_quick

P = ParamSpec("P")
T = TypeVar("T")
_RunAll = Callable[[Connection, Sequence[Any]], Sequence[Any]]

MAX_GROUP = 64
BROWSE_SECONDS = 5
RETRY_SECONDS = 0.5
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


class StoreUnavailable(ConnectionError):
    """The database cannot be reached, or cannot work just now. The write did not happen."""


class StoreFull(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("The database's disk is full")


class TooManyCopies(StoreUnavailable):
    def __init__(self) -> None:
        super().__init__("Too many of this key's large results are being sent at once.")


@dataclass(slots=True)
class _Write:
    run_all: _RunAll  # writes that share it are merged
    call: Any
    answer: asyncio.Future[Any]
    is_content: bool = False  # it must not use the disk's reserve
    value: Any = None
    error: Exception | None = None
    in_doubt: Commit | None = None  # the database went away during this commit


class Store:
    """One thread commits whatever writes are waiting, in order. A lone write waits for nothing.

    A write that was submitted happens even if its caller is cancelled. It is committed at most
    once, but may be rolled back and run again, so it must do nothing but SQL. Writes of a
    `Mergeable` operation run with the first of their kind, so they may overtake others, but are
    overtaken by no plain write.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        database.watch_for_restores()
        self._ledger = Ledger(database)
        self._disk = DiskWatch(database)
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._readers = ThreadPoolExecutor(2, thread_name_prefix="store-read")
        self._slow_readers = FairExecutor(1, "store-slow-read")
        self._copies: defaultdict[str, Copies] = defaultdict(Copies)  # by tenant
        self._browsers = ThreadPoolExecutor(2, thread_name_prefix="store-browse")
        self._writer = threading.Thread(target=self._write_forever, name="store-write", daemon=True)
        self._writer.start()
        self._scrubber = Scrubber(database) if database.is_sqlite else None

    async def write(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """If the database goes away during the commit, this waits until it is back, as only the
        database can say whether the write happened."""
        return cast(T, await self._submit(_describe(operation, *args, **kwargs)))

    async def add(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A write of new content, which is refused while the disk is full."""
        self.require_room()
        write = _describe(operation, *args, **kwargs)
        write.is_content = True
        return cast(T, await self._submit(write))

    @property
    def is_full(self) -> bool:
        return self._disk.is_full

    def require_room(self) -> None:
        if self.is_full:
            raise StoreFull

    async def check_disk(self) -> None:
        """A process that adds content must repeat this, or a full disk would stay so for it."""
        with suppress(StoreUnavailable):  # which others report
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._browsers, _reconnecting, self._disk.check)

    async def _submit(self, write: _Write) -> Any:
        self._writes.put(write)
        value = await write.answer
        if commit := write.in_doubt:
            if commit.happened is None:  # the writer's next transaction finds out
                await self.write_patiently(lambda _: None)
            if not commit.happened:
                raise StoreUnavailable("The database is unavailable: it lost a commit")
        return value

    async def read(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """An operation that announces a slow part is run again, where it holds up no quick one."""

        def run(connection: Connection) -> T:
            return operation(connection, *args, **kwargs)

        loop, connect = asyncio.get_running_loop(), self._database.reading
        try:
            quickly = partial(only_if_quick, run)
            return await loop.run_in_executor(self._readers, _read, connect, quickly)
        except SlowRead as slow:
            tenant = slow.tenant
        return await self._slow_readers.run(tenant, self._read_slowly, self._copies[tenant], run)

    def _read_slowly(self, copies: Copies, operation: Callable[[Connection], T]) -> T:
        """A tenant has one of these at a time, so only one thread uses its `copies`."""
        if copies.is_full:
            raise TooManyCopies
        return _read(self._database.reading, partial(counting, copies, operation))

    async def browse(
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A read for an operator. No request waits behind it, and a slow one is unavailable."""
        return await asyncio.get_running_loop().run_in_executor(
            self._browsers,
            _read,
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
        self._slow_readers.close()
        self._browsers.shutdown(cancel_futures=True)
        if self._scrubber:
            self._scrubber.close()

    def _write_forever(self) -> None:
        pacer = Pacer(os.cpu_count() or 1)
        while True:
            group = [self._writes.get()]
            while len(group) < MAX_GROUP and not self._writes.empty():
                group.append(self._writes.get())
            if writes := [write for write in group if write is not None]:
                self._commit(writes)
            if len(writes) < len(group):
                return
            rest = pacer.rest(time.monotonic(), time.thread_time())
            # Nobody would join a caller that writes alone, nor a group that is full.
            if rest and len(writes) > 1 and self._writes.qsize() < MAX_GROUP:
                time.sleep(rest)

    def _commit(self, writes: list[_Write]) -> None:
        try:
            self._run_together(writes)
        except Exception as error:
            if is_disk_full(error):
                self._disk.make_room()
            self._commit_separately(writes)
        else:
            _answer_from_thread(writes)

    def _run_together(self, writes: list[_Write]) -> None:
        def work(connection: Connection) -> None:
            if any(write.is_content for write in writes):
                self.require_room()  # the reserve may have been given up while they waited
            _run_merged(writes, connection)

        if not (commit := self._ledger.run(work)).happened:
            for write in writes:
                write.in_doubt = commit

    def _commit_separately(self, writes: list[_Write]) -> None:
        """Let one bad write, or a deadlock between two groups, fail nobody else."""
        for index, write in enumerate(writes):
            try:
                if write.is_content:
                    self.require_room()
                _reconnecting(partial(self._run_together, [write]))
            except StoreFull as error:  # the next write may be smaller, or a deletion
                write.error = error
                if not write.is_content:
                    self._disk.stay_full()
            except StoreUnavailable as outage:
                for doomed in writes[index:]:  # each would only wait for the same timeout
                    doomed.error = outage
                _answer_from_thread(writes[index:])
                return
            except Exception as error:
                write.error = error
            _answer_from_thread([write])


def _describe(
    operation: Callable[Concatenate[Connection, P], Any], *args: P.args, **kwargs: P.kwargs
) -> _Write:
    answer = asyncio.get_running_loop().create_future()
    if isinstance(operation, Mergeable):
        return _Write(operation.run_all, operation.describe(*args, **kwargs), answer)
    return _Write(lambda sql, _: [operation(sql, *args, **kwargs)], None, answer)


def _run_merged(writes: list[_Write], connection: Connection) -> None:
    kinds: defaultdict[_RunAll, list[_Write]] = defaultdict(list)
    for write in writes:
        kinds[write.run_all].append(write)
    for run_all, alike in kinds.items():
        values = run_all(connection, [write.call for write in alike])
        for write, value in zip(alike, values, strict=True):
            write.value = value


def _answer_from_thread(writes: list[_Write]) -> None:
    """Wake the callers' loop once for them all."""
    for loop, theirs in groupby(writes, key=lambda write: write.answer.get_loop()):
        with suppress(RuntimeError):  # it has closed
            loop.call_soon_threadsafe(_answer, list(theirs))


def _answer(writes: list[_Write]) -> None:
    for write in writes:
        if write.answer.cancelled():
            continue
        if write.error:
            write.answer.set_exception(write.error)
        else:
            write.answer.set_result(write.value)


async def _until_available(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await call()
        except StoreUnavailable:
            await asyncio.sleep(RETRY_SECONDS)


def _read(
    connect: Callable[[], AbstractContextManager[Connection]], operation: Callable[[Connection], T]
) -> T:
    def read() -> T:
        with connect() as connection:
            return operation(connection)

    return _reconnecting(read)


def _reconnecting(call: Callable[[], T], retry: bool = True) -> T:
    """Try once more if the connection was dead, and report an outage as `StoreUnavailable`."""
    try:
        return call()
    except (exc.DBAPIError, exc.TimeoutError) as error:
        if is_disk_full(error):
            raise StoreFull from error
        is_cut_off = getattr(error, "connection_invalidated", False)
        if not is_cut_off and not isinstance(error, _OUTAGES):
            raise
        if retry and is_cut_off:
            return _reconnecting(call, retry=False)
        reason = first_line(getattr(error, "orig", error))
        raise StoreUnavailable(f"The database is unavailable: {reason}") from error

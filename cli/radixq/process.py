"""Running a role as a process, until a signal stops it."""

import asyncio
import ctypes
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager

import uvloop
from prometheus_client import disable_created_metrics

from radixq_shared import logs, supervision
from radixq_shared.errors import CommandError
from radixq_shared.settings import LogFormat, LogSettings

log = logging.getLogger(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # options of glibc's `mallopt`
LARGE_BLOCK_BYTES = 4 << 20


def run(role: AbstractAsyncContextManager[str], settings: LogSettings) -> None:
    """Enter the role, print the greeting that it yields, and leave it on SIGINT or SIGTERM."""
    configure(settings)
    only_json = settings.log_format == LogFormat.JSON
    try:
        uvloop.run(_run(role, only_json))
    except* (CommandError, ConnectionError) as errors:
        if only_json:
            log.critical("%s", first_error(errors))
            sys.exit(1)
        raise CommandError(first_error(errors)) from None


def first_error(error: BaseException) -> BaseException:
    """Each task group that an error leaves wraps it once more."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def configure(settings: LogSettings) -> None:
    logs.configure(settings)
    supervision.supervise_threads()
    # Prometheus would store them as so many more series.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # The store's thread gives up the interpreter's lock for every statement. At the default of
    # 5 ms, winning it back from a busy event loop would take far longer than the SQL.
    sys.setswitchinterval(0.0002)
    # At the default of 700, the objects of every open request are traversed again and again.
    gc.set_threshold(20_000)
    _give_large_blocks_back()


@contextmanager
def frozen_heap() -> Iterator[None]:
    gc.freeze()  # or a full collection would stall every stream on the libraries' objects
    try:
        yield
    finally:
        gc.unfreeze()  # extension modules take frozen objects for leaks, and say so at exit


def _give_large_blocks_back() -> None:
    """By default glibc learns to keep freed blocks of up to 32 MB, apart for each thread. A few
    large requests would then leave hundreds of megabytes behind."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # macOS and musl have none
        mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES)


async def _run(role: AbstractAsyncContextManager[str], only_json: bool) -> None:
    supervision.supervise_tasks()
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    started = False

    def on_signal(number: int) -> None:
        # Before it serves, or on a second signal, there is nothing worth waiting for: every
        # accepted job is in SQL, and the engine follows its parent.
        if not started or stop.is_set():
            os._exit(128 + number)
        log.info("Stopping. Another signal stops at once.")
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal, number)
    async with role as greeting:
        started = True
        with frozen_heap():
            if only_json:
                log.info("%s", greeting)
            else:
                print(greeting, flush=True)
            await stop.wait()

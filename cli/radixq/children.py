"""Running roles as child processes, which stop together and never outlive their parent."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from multiprocessing.connection import Connection
from typing import NoReturn

import uvloop

from radixq import process
from radixq_shared import supervision
from radixq_shared.errors import CommandError
from radixq_shared.settings import LogSettings

Role = Callable[[], AbstractAsyncContextManager[str]]

_SPAWN = multiprocessing.get_context("spawn")  # the parent may have threads, so it cannot fork


@asynccontextmanager
async def running_children(
    name: str, roles: Sequence[Role], logs: LogSettings, clean_up: Callable[[], None]
) -> AsyncIterator[str]:
    """Yield the first child's greeting once all are ready. If one ends, stop the rest and fail.

    The children call `clean_up` if their parent is killed.
    """
    children: list[_Child] = []
    try:
        children.extend(_Child(name, role, logs, clean_up) for role in roles)
        greetings = [await child.greeting() for child in children]
        async with asyncio.TaskGroup() as group:
            watches = [group.create_task(child.fail_at_exit()) for child in children]
            yield greetings[0]
            for watch in watches:
                watch.cancel()
    finally:
        for child in children:
            child.stop()
        for child in children:
            await child.wait()


class _Child:
    def __init__(
        self, name: str, role: Role, logs: LogSettings, clean_up: Callable[[], None]
    ) -> None:
        self._pipe, theirs = _SPAWN.Pipe(duplex=False)
        self._process = _SPAWN.Process(target=_run, name=name, args=(role, logs, theirs, clean_up))
        with theirs:
            self._process.start()

    async def greeting(self) -> str:
        await _readable(self._pipe.fileno())
        try:
            message: str | CommandError = self._pipe.recv()
        except EOFError:
            await self.fail_at_exit()
        if isinstance(message, CommandError):
            raise message
        return message

    async def fail_at_exit(self) -> NoReturn:
        status = await self.wait()
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise CommandError(f"The {self._process.name} process {self._process.pid} {how}.")

    def stop(self) -> None:
        self._process.terminate()

    async def wait(self) -> int:
        await _readable(self._process.sentinel)
        self._process.join()
        return self._process.exitcode or 0


async def _readable(file: int) -> None:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(file, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(file)


def _run(role: Role, logs: LogSettings, parent: Connection, clean_up: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too
    threading.Thread(target=_exit_with_parent, args=[clean_up], daemon=True).start()
    process.configure(logs)
    try:
        uvloop.run(_serve(role, parent))
    except* (CommandError, ConnectionError) as errors:
        parent.send(CommandError(str(process.first_error(errors))))  # it prints only one
        sys.exit(1)


async def _serve(role: Role, parent: Connection) -> None:
    supervision.supervise_tasks()
    async with role() as greeting:
        # A second signal changes nothing, because systemd sends one and the parent another.
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        with process.frozen_heap():
            parent.send(greeting)
            await stop.wait()


def _exit_with_parent(clean_up: Callable[[], None]) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        clean_up()
        os._exit(1)

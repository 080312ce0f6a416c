"""A process that has lost a thread or an essential task exits, so that it gets restarted.

It exits at once, because an orderly stop may need the very part that has died. That loses nothing,
since every accepted job is in SQL.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Coroutine
from typing import Any, NoReturn

log = logging.getLogger(__name__)


class _TaskDied(Exception):
    """Its argument is the task's name, and its cause is what ended the task."""


def supervise_threads() -> None:
    """Exit when an exception ends any thread. So a thread that must not return should raise."""
    threading.excepthook = _on_thread_error


def supervise_tasks() -> None:
    """Exit when an essential task of the running loop dies."""
    asyncio.get_running_loop().set_exception_handler(_on_loop_error)


def essential_task(work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
    """A task that may return or be cancelled. If it ends in any other way, it has died."""
    task = asyncio.create_task(work, name=name)
    task.add_done_callback(_raise_if_dead)
    return task


def _raise_if_dead(task: asyncio.Task[None]) -> None:
    # A task that awaits a cancelled future ends as cancelled too, although nobody asked it to stop.
    if task.cancelling():
        return
    try:
        task.result()
    except BaseException as error:
        raise _TaskDied(task.get_name()) from error


def _on_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if isinstance(death := context.get("exception"), _TaskDied):
        _exit(f"task {death}", death.__cause__)
    loop.default_exception_handler(context)


def _on_thread_error(failure: threading.ExceptHookArgs) -> None:
    _exit(f"thread {threading.current_thread().name}", failure.exc_value)


def _exit(part: str, cause: BaseException | None) -> NoReturn:
    try:
        log.critical("Exiting, because the %s has died", part, exc_info=cause)
    finally:
        os._exit(1)

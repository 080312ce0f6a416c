"""radixq's command line. SIGUSR1 kills the thread or task whose name contains $VICTIM."""

import asyncio
import ctypes
import os
import runpy
import signal
import sys
import threading

from tests.support.forked_engine import fork_first_engine


def kill(*_):
    victim = os.environ["VICTIM"]
    for thread in threading.enumerate():
        if victim in thread.name:  # it dies when it next runs
            ident, error = ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
    for task in asyncio.all_tasks():
        if victim in task.get_name():
            task.get_loop().call_soon_threadsafe(cancel_what_it_awaits, task)


def cancel_what_it_awaits(task):
    if not (task._fut_waiter and task._fut_waiter.cancel()):
        task.get_loop().call_soon(cancel_what_it_awaits, task)


if __name__ == "__main__":
    if sys.argv[1] in ("serve", "worker"):
        fork_first_engine()
    signal.signal(signal.SIGUSR1, kill)
    runpy.run_module("radixq", run_name="__main__")

"""A forked worker's first engine, as another fork that has already imported PyTorch.

The engine is the worker's own child, with its own process group, as in production. It is forked
before the worker starts any thread. An engine that replaces it starts in the usual way.
"""

import json
import os
import runpy
import socket
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil

from radixq_worker.service.engine_client import process
from radixq_worker.service.engine_client.client import COMMAND


def fork_first_engine():
    """Returns only in the worker."""
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        ours.close()
        _run_when_told(theirs)
        sys.exit()
    theirs.close()
    os.setpgid(pid, pid)
    inherited = dict(os.environ)

    def start(command, pass_fds, **_):
        process.subprocess = subprocess
        assert tuple(command[: len(COMMAND)]) == COMMAND, command
        arguments = command[len(COMMAND) : -1]  # the socket's number changes on the way
        added = dict(os.environ.items() - inherited.items())
        with ours:
            socket.send_fds(ours, [json.dumps([arguments, added]).encode()], pass_fds)
        return _Child(pid)

    process.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


def _run_when_told(worker):
    with worker:
        message, sockets, *_ = socket.recv_fds(worker, 4096, 1)
    if message:  # or else the worker has ended without starting an engine
        arguments, added = json.loads(message)
        os.environ.update(added)
        sys.argv[1:] = [*arguments, str(*sockets)]
        runpy.run_module(COMMAND[-1], run_name="__main__", alter_sys=True)


class _Child:
    """As much of `subprocess.Popen` as `EngineProcess` uses."""

    def __init__(self, pid):
        self.pid = pid
        self._process = psutil.Process(pid)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout):
        try:
            return self._process.wait(timeout)
        except psutil.TimeoutExpired:
            raise subprocess.TimeoutExpired(COMMAND, timeout) from None

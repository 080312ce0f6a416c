"""A forked worker's first engine, as another fork that has PyTorch's imports behind it.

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

    def start(command, pass_fds, **_):
        process.subprocess = subprocess
        assert tuple(command[: len(COMMAND)]) == COMMAND, command
        with ours:  # the last argument is the socket's number, which changes on the way
            socket.send_fds(ours, [json.dumps(command[len(COMMAND) : -1]).encode()], pass_fds)
        return _Child(pid)

    process.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


def _run_when_told(worker):
    with worker:
        arguments, sockets, *_ = socket.recv_fds(worker, 4096, 1)
    if arguments:  # or else the worker has ended without starting an engine
        sys.argv[1:] = [*json.loads(arguments), str(*sockets)]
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

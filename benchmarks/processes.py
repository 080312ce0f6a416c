"""radixq's commands as child processes, for benchmarks and for tests."""

import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Self, TypeVar

import psutil

from radixq_worker.inputs import grammar_costs

_READY = re.compile(r"radixq is serving at (?P<url>\S+)\. ")
_WORKER = re.compile(r"Worker (?P<id>\S+) is ready")
_TASKS = re.compile("The background tasks are running")

Launcher = Callable[..., subprocess.Popen[bytes]]
T = TypeVar("T")


def in_own_process(function: Callable[..., T], *arguments: object) -> T:
    """Only the end of a process is sure to give back all of the GPU's memory."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


class Role:
    """A `radixq serve`, `gateway`, `worker` or `tasks`, whose output goes to a file."""

    def __init__(
        self,
        arguments: Sequence[object],
        log: Path,
        command: Sequence[str] = (sys.executable, "-m", "radixq"),
        environment: Mapping[str, str] | None = None,
        launch: Launcher = subprocess.Popen,
    ) -> None:
        self.name = str(arguments[0])
        self.log = log
        self._greeting = {"worker": _WORKER, "tasks": _TASKS}.get(self.name, _READY)
        with log.open("wb") as output:
            self.process = launch(
                [*command, *map(str, arguments)],
                cwd=log.parent,
                env=environment,
                stdout=output,
                stderr=output,
            )

    @cached_property
    def url(self) -> str:
        return self._wait_for(_READY)["url"]

    @cached_property
    def worker_id(self) -> str:
        return self._wait_for(_WORKER)["id"]

    def wait_until_ready(self) -> Self:
        self._wait_for(self._greeting)
        return self

    def engine(self) -> psutil.Process | None:
        """A worker's engine, unless it is between two. Its other children probe grammars."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if grammar_costs.COMMAND[-1] not in child.cmdline():
                    return child
        return None

    def stop(self) -> int:
        """Stop it as an operator would, and return its exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_for(self, pattern: re.Pattern[str], seconds: float = 600) -> re.Match[str]:
        deadline = time.monotonic() + seconds
        while not (match := pattern.search(output := self.log.read_text(errors="replace"))):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"radixq did not start:\n{output}")
            time.sleep(0.05)
        return match

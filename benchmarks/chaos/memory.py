"""Whether any process's memory is still growing at the end of a round."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import psutil

from benchmarks.processes import Role

PERIODS = 6  # into which a round is divided. The first half is for caches and heaps to fill.
TOLERANCE_MEGABYTES = 2.0  # for each period
KINDS = ("gateway", "worker", "engine", "tasks")


class Process(NamedTuple):
    kind: str
    pid: int


class MemoryLog:
    def __init__(self) -> None:
        self.samples: defaultdict[Process, list[tuple[float, float]]] = defaultdict(list)
        self.seconds = 0.0  # from the start to the latest sample
        self._start = time.monotonic()

    def sample(self, roles: Iterable[Role]) -> None:
        seconds = time.monotonic() - self._start
        for role in roles:
            with suppress(psutil.NoSuchProcess):
                own = psutil.Process(role.process.pid)
                engines = own.children() if role.name == "worker" else []
                for kind, process in [(role.name, own), *(("engine", each) for each in engines)]:
                    self.add(Process(kind, process.pid), seconds, process.memory_info().rss / 1e6)

    def add(self, process: Process, seconds: float, megabytes: float) -> None:
        self.samples[process].append((seconds, megabytes))
        self.seconds = seconds

    def floors(self) -> dict[Process, list[float]]:
        """Of each process that was there from the first period to the end: its least memory in
        each period. Unlike a leak, a burst of work does not raise that."""
        length, floors = self.seconds / PERIODS, {}
        for process, samples in self.samples.items():
            periods = defaultdict(list)
            for seconds, megabytes in samples:
                periods[min(int(seconds / length), PERIODS - 1)].append(megabytes)
            if len(periods) == PERIODS and samples[-1][0] == self.seconds:
                floors[process] = [round(min(period), 1) for period in periods.values()]
        return floors

    def violations(self) -> Iterator[str]:
        """One step up may be a heap that has grown to a new peak. Two in a row are growth."""
        floors = self.floors()
        for (kind, pid), floor in floors.items():
            if all(after - before > TOLERANCE_MEGABYTES for before, after in pairwise(floor[-3:])):
                yield f"the memory of {kind} {pid} is still growing: {floor} MB"
        for kind in KINDS:
            if not any(process.kind == kind for process in floors):
                yield f"no {kind} lived long enough to show whether its memory grows"

"""The metrics of all the processes behind one port, so that any of them can answer a scrape."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prometheus_client import CollectorRegistry, Metric, write_to_textfile
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from radixq_shared.background import Background
from radixq_shared.errors import CommandError

# Not the temporary folder: uploads may fill that, and a write to a mapped file would then be fatal.
_MEMORY = "/dev/shm"
_WORKER_FILE = "worker.prom"


@dataclass(frozen=True)
class SharedMetrics:
    folder: Path

    @classmethod
    @contextmanager
    def create(cls) -> Iterator[Self]:
        """The processes that are started from now on keep their metrics in its folder."""
        try:
            shared = cls(Path(tempfile.mkdtemp(prefix="radixq-metrics-", dir=_MEMORY)))
        except OSError as error:
            raise CommandError(
                f"--api-server-count needs to write to {_MEMORY}: {error.strerror}."
            ) from error
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared.folder)
        try:
            yield shared
        finally:
            shared.remove()

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @asynccontextmanager
    async def including(self, worker: CollectorRegistry) -> AsyncIterator[None]:
        """Add the metrics of this process's worker, and refresh them every second."""

        async def write() -> None:
            write_to_textfile(str(self.folder / _WORKER_FILE), worker)

        await write()
        background = Background()
        background.repeat(write, every=1)
        try:
            yield
        finally:
            await background.close()

    def registry(self) -> CollectorRegistry:
        registry = CollectorRegistry()
        registry.register(self)
        return registry

    def collect(self) -> Iterable[Metric]:
        yield from MultiProcessCollector(None, str(self.folder)).collect()  # type: ignore[no-untyped-call]
        if (worker := self.folder / _WORKER_FILE).exists():
            yield from text_string_to_metric_families(worker.read_text())

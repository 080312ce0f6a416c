"""An autoscaler with no rules of its own: it runs as many workers as the gateways ask for."""

import asyncio
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

import httpx2

from benchmarks.cluster import Cluster
from benchmarks.processes import Role

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Reading:
    at: float
    answers: list[int | None]  # from each gateway; None if it gave no number
    workers: int  # that had been asked for, including any that were still starting


class Scaler:
    def __init__(
        self, cluster: Cluster, gateways: list[Role], boot_seconds: float, flags: Sequence[object]
    ) -> None:
        """`boot_seconds` stands for finding a machine and loading the weights."""
        self.readings: list[Reading] = []
        self.starts = 0
        self._cluster = cluster
        self._urls = [f"{gateway.url}/wanted-workers/{cluster.model}" for gateway in gateways]
        self._boot_seconds = boot_seconds
        self._flags = flags
        self._workers: list[asyncio.Task[Role]] = []

    async def run(self) -> None:
        """Like a scaler behind a load balancer, it follows a different gateway each time."""
        async with httpx2.AsyncClient() as http:
            while True:
                answers = await asyncio.gather(*(_ask(http, url) for url in self._urls))
                if (wanted := answers[len(self.readings) % len(answers)]) is not None:
                    self._scale_to(wanted)
                self.readings.append(Reading(time.monotonic(), answers, len(self._workers)))
                await asyncio.sleep(POLL_SECONDS)

    def _scale_to(self, wanted: int) -> None:
        while len(self._workers) < wanted:
            self.starts += 1
            self._workers.append(asyncio.create_task(self._boot()))
        while len(self._workers) > wanted:
            if not (newest := self._workers.pop()).cancel():
                newest.result().process.send_signal(signal.SIGTERM)

    async def _boot(self) -> Role:
        await asyncio.sleep(self._boot_seconds)
        return self._cluster.worker(*self._flags)


async def _ask(http: httpx2.AsyncClient, url: str) -> int | None:
    try:
        return int((await http.get(url)).raise_for_status().json()["wanted_workers"])
    except httpx2.HTTPError:
        return None

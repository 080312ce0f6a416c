"""Detects a hung engine: its process is alive and has work, but sends nothing."""

import asyncio

from radixq_worker.engine.protocol import FLUSH_SECONDS

# How long a step may take, unless --engine-timeout is given.
GPU_TIMEOUT_SECONDS = 30.0
CPU_TIMEOUT_SECONDS = 300.0
TICKS = 10


class Watchdog:
    """Counts ticks, not seconds, so that a pause of the service does not look like a hang."""

    def __init__(self) -> None:
        self._expects_output = False
        self._silent_ticks = 0

    @property
    def has_fired(self) -> bool:
        return self._silent_ticks >= TICKS

    def on_command(self) -> None:
        self._expects_output = True

    def on_output(self, has_more_work: bool) -> None:
        self._expects_output, self._silent_ticks = has_more_work, 0

    async def wait_for_hang(self, device: str, step_timeout: float | None) -> None:
        default = CPU_TIMEOUT_SECONDS if device == "cpu" else GPU_TIMEOUT_SECONDS
        timeout = (step_timeout or default) + FLUSH_SECONDS
        while not self.has_fired:
            expected_output = self._expects_output
            await asyncio.sleep(timeout / TICKS)
            if expected_output and self._expects_output:
                self._silent_ticks += 1

"""Whether the worker can take jobs."""

import time

from radixq_shared.broker import Broker
from radixq_shared.store.workers import WorkerState
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.quarantine import Quarantine

# A worker whose heartbeats have not reached SQL for this long could not claim a job either.
CUT_OFF_SECONDS = 3.0


class WorkerStatus:
    def __init__(self, engine: EngineClient, broker: Broker, quarantine: Quarantine) -> None:
        self.state = WorkerState.READY  # then DRAINING, then STOPPED
        self._engine = engine
        self._broker = broker
        self._quarantine = quarantine
        self._last_heartbeat = time.monotonic()

    def on_heartbeat_stored(self) -> None:
        self._last_heartbeat = time.monotonic()

    def is_cut_off(self) -> bool:
        return time.monotonic() - self._last_heartbeat > CUT_OFF_SECONDS

    def takes_jobs(self) -> bool:
        is_running = self.state == WorkerState.READY and self._engine.ready.is_set()
        return is_running and self._quarantine.is_empty and not self.is_cut_off()

    def reported_state(self) -> WorkerState:
        if self.state == WorkerState.READY and not self._engine.ready.is_set():
            return WorkerState.RESTARTING
        if self.state == WorkerState.READY and not self._broker.ready:
            return WorkerState.DISCONNECTED
        return self.state

"""A worker: wires the service's parts together, starts them, and drains them when it stops."""

import asyncio
import logging
import math
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from radixq_shared.background import Background
from radixq_shared.broker import Broker
from radixq_shared.errors import first_line
from radixq_shared.pools import Pool
from radixq_shared.store import Store, StoreUnavailable, workers
from radixq_shared.store.workers import WorkerState
from radixq_worker.engine.protocol import LoadAdapter
from radixq_worker.service.adapters import FOLLOW_SECONDS, Adapters, FolderCheck
from radixq_worker.service.attempts.end import AttemptEnd
from radixq_worker.service.attempts.log import AttemptLog
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.checkpoint_writer import CheckpointWriter
from radixq_worker.service.committer import Committer
from radixq_worker.service.event_sender import EventSender
from radixq_worker.service.heartbeat import Heartbeat
from radixq_worker.service.images.loader import ImageLoader
from radixq_worker.service.job_handler import JobHandler
from radixq_worker.service.metrics import WorkerMetrics
from radixq_worker.service.notices import handle_notice
from radixq_worker.service.pool import OtherPools
from radixq_worker.service.quarantine import Quarantine
from radixq_worker.service.receiver import JobReceiver, UnackedJob
from radixq_worker.service.status import WorkerStatus

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

log = logging.getLogger(__name__)

CUT_OFF_CHECK_SECONDS = 0.5
LAST_HEARTBEAT_SECONDS = 5


class Worker:
    def __init__(
        self,
        pool: Pool,
        model_source: str,
        pipeline: Pipeline,
        store: Store,
        broker: Broker,
        aliases: Sequence[str] = (),
        tracer: "Tracer | None" = None,
        adapters: Mapping[str, LoadAdapter] | None = None,
        check_adapter: FolderCheck | None = None,
    ) -> None:
        """`model_source` is the folder or the hub's name that the model was loaded from."""
        self.pipeline = pipeline
        engine = pipeline.engine
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self.model = pool.model
        self.capacity = engine.capacity
        self.metrics = WorkerMetrics(pool.model, engine)
        self._engine = engine
        self._broker = broker
        self._adapters = Adapters(pool.model, adapters or {}, engine, store, check_adapter)
        self._other_pools = OtherPools(pool, store)
        self._images = ImageLoader(store, engine)
        self._background = Background()
        self._drain_began: float | None = None

        spans = None
        if tracer:
            from radixq_worker.service.attempts.spans import AttemptSpans

            spans = AttemptSpans(tracer, self.id, store, self._background)
        events, attempt_log = EventSender(broker), AttemptLog(self.id, self.metrics, spans)
        has_peer = partial(store.read_patiently, workers.has_peer, pool, self.id)
        quarantine = Quarantine(engine, store, self._background, has_peer)
        self._status = status = WorkerStatus(engine, broker, quarantine)
        self._receiver = receiver = JobReceiver(
            broker, pool.name, self.id, self.capacity.max_running, status, self._on_job
        )
        self._heartbeat = Heartbeat(
            self.id, pool, model_source, aliases, self._adapters, engine, store, status, receiver
        )
        committer = Committer(
            store,
            broker,
            events,
            receiver.consumers,
            self._other_pools,
            status,
            attempt_log,
            self._background,
        )
        self._handler = JobHandler(
            self.id,
            pool,
            self._other_pools,
            self._adapters,
            pipeline,
            self._images,
            store,
            events,
            CheckpointWriter(store, events, self._background),
            receiver,
            quarantine,
            committer,
            attempt_log,
        )

    @asynccontextmanager
    async def serving(self, drain_timeout: float) -> AsyncIterator[None]:
        """Take jobs until the block ends. Raises if the engine cannot be restarted."""
        await self._start()
        try:
            async with asyncio.TaskGroup() as tasks:
                engine_task = tasks.create_task(self._engine.run(self._on_engine_change))
                await self._follow_adapters()
                yield
                await self._drain(drain_timeout)
                engine_task.cancel()
        finally:
            await self._stop()

    @property
    def is_serving(self) -> bool:
        """It is neither stopping nor restarting its engine."""
        return self._status.state == WorkerState.READY and self._engine.ready.is_set()

    def start_drain_clock(self) -> None:
        """Count the drain's timeout from now, although the worker still takes jobs."""
        self._drain_began = time.monotonic()

    def skip_drain(self) -> None:
        """Give running jobs no time to finish when the worker stops."""
        self._drain_began = -math.inf

    async def _start(self) -> None:
        await self._broker.listen(self.id, partial(handle_notice, self._engine, self._receiver))
        await self._receiver.consumers.start()
        await self._heartbeat.send()
        self._background.repeat(self._heartbeat.send, every=workers.HEARTBEAT_SECONDS)
        self._background.repeat(self._receiver.give_back_if_cut_off, every=CUT_OFF_CHECK_SECONDS)

    async def _follow_adapters(self) -> None:
        """A rolling restart stops an old worker once this one is ready, so it loads them first."""
        with suppress(StoreUnavailable):
            await self._adapters.follow()
            if self._adapters.report():
                await self._heartbeat.send()
        self._background.repeat(self._adapters.follow, every=FOLLOW_SECONDS)

    def _on_job(self, job: UnackedJob) -> None:
        self._background.spawn(self._handler.handle(job))

    def _on_engine_change(self) -> None:
        self._receiver.consumers.adjust_soon()
        if not self._engine.ready.is_set():
            self._receiver.hand_over_all()  # those that were in the engine have ended as CRASHED

    async def _drain(self, timeout_seconds: float) -> None:
        """Take no more jobs, and give the running ones some time to finish."""
        if self._drain_began is not None:
            timeout_seconds = max(self._drain_began + timeout_seconds - time.monotonic(), 0)
        self._status.state = WorkerState.DRAINING
        log.info("Stopping, with %d jobs in %d slots", *self._receiver.consumers.load)
        await self._receiver.consumers.adjust()
        if end_signals := [job.end_signal for job in self._receiver.jobs]:
            log.info("Waiting up to %.0f s for them", timeout_seconds)
            await asyncio.wait(end_signals, timeout=timeout_seconds)
        await self._finish_streams()

    async def _finish_streams(self) -> None:
        """Only the same weights can resume a stream. While the fleet moves to other weights, no
        such worker may be left, so streams run to their end here."""
        if not any(job.is_stream for job in self._receiver.jobs):
            return
        with suppress(StoreUnavailable):
            if (
                await self._other_pools.have_another_version()
                or await self._adapters.has_jobs_that_others_cannot_resume()
            ):
                for job in self._receiver.jobs:
                    if not job.is_stream:
                        job.end_signal.set(AttemptEnd.HANDED_OVER)
                if streams := [job.end_signal for job in self._receiver.jobs if job.is_stream]:
                    log.info("Finishing %d streams, as other weights serve the model", len(streams))
                    await asyncio.wait(streams)

    async def _stop(self) -> None:
        """Hand over whatever still runs, and leave the fleet."""
        self._status.state = WorkerState.DRAINING
        await self._receiver.consumers.close()
        self._receiver.hand_over_all()
        await self._background.close(grace=5)
        self._images.close()
        self._status.state = WorkerState.STOPPED
        try:
            await asyncio.wait_for(self._heartbeat.send(), LAST_HEARTBEAT_SECONDS)
        except (StoreUnavailable, TimeoutError) as error:
            log.warning("Could not leave the fleet: %s", first_line(error))

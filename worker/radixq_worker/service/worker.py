"""The worker's side of the job protocol: claim, generate, commit, announce, and only then ack."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker, Delivery, Lane
from radixq_shared.errors import RequestError
from radixq_shared.handoff import enqueue
from radixq_shared.jobs import CANCELLED, EXPIRED, Failure, Outcome, Status, Usage
from radixq_shared.logs import about
from radixq_shared.messages import Cancel, FlushCaches, MalformedMessage, Work
from radixq_shared.pools import Needs, Pool
from radixq_shared.store import Store, StoreUnavailable, images, jobs, usage, workers
from radixq_shared.store.attempts import Claim
from radixq_shared.store.workers import WorkerReport, WorkerState
from radixq_worker.service.attempt import Attempt, AttemptEnd, Pipeline
from radixq_worker.service.attempt_log import AttemptLog
from radixq_worker.service.checkpointing import Checkpointer, GatewayCheckpointer, checkpointer_for
from radixq_worker.service.consumers import QueueConsumers, Source
from radixq_worker.service.event_batcher import EventBatcher
from radixq_worker.service.metrics import REASONS, WorkerMetrics
from radixq_worker.service.pool import OtherPools
from radixq_worker.service.quarantine import Quarantine, Verdict, conviction, judge, on_trial

log = logging.getLogger(__name__)

INTERNAL_ERROR = Failure(500, "internal_error", "The worker failed on this request; see its log.")
# A worker whose heartbeats have not reached SQL for this long could not claim a job either.
CUT_OFF_SECONDS = 3.0


@dataclass(eq=False)
class _Unacked:
    """A work message that this worker has not settled."""

    source: Source
    delivery: Delivery
    sequences: int = 1
    attempt: int | None = None  # known once it is claimed
    ending: asyncio.Future[AttemptEnd] = field(default_factory=asyncio.Future)  # of that attempt
    checkpointer: Checkpointer | None = None
    is_stream: bool = False

    def end(self, how: AttemptEnd) -> None:
        if not self.ending.done():
            self.ending.set_result(how)

    async def has_message(self) -> bool:
        while not await (asked := self.delivery).is_held():
            if asked is self.delivery:  # no other copy has come in the meantime
                return False
        return True


class Worker:
    def __init__(
        self, pool: Pool, source: str, pipeline: Pipeline, store: Store, broker: Broker
    ) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.pool, self.model = pool, pool.model
        self.capacity = pipeline.engine.capacity
        self.metrics = WorkerMetrics(pool.model, pipeline.engine)
        self._log = AttemptLog(self.id, self.metrics)
        self._source = source
        self._pipeline = pipeline
        self._engine = pipeline.engine
        self._store = store
        self._broker = broker
        self._events = EventBatcher(broker)
        self._other_pools = OtherPools(pool, store)
        self._state = WorkerState.READY
        self._held: dict[Work, _Unacked] = {}
        self._without_slot: set[_Unacked] = set()  # at the last heartbeat
        self._last_heard = time.monotonic()  # by SQL
        self._quarantine = Quarantine(
            self._engine, lambda: store.read_patiently(workers.has_peer, pool, self.id)
        )
        self._consumers = QueueConsumers(
            broker,
            pool.name,
            self.id,
            self.capacity.max_running,
            self._takes_jobs,
            self._on_delivery,
        )
        self._background = Background()

    @asynccontextmanager
    async def serving(self, drain_timeout: float) -> AsyncIterator[None]:
        """Take jobs until the block ends. An engine that cannot restart ends it."""
        await self._start()
        try:
            async with asyncio.TaskGroup() as tasks:
                pump = tasks.create_task(self._engine.run())
                yield
                await self._drain(drain_timeout)
                pump.cancel()
        finally:
            await self._stop()

    async def _start(self) -> None:
        self._engine.on_change = self._on_engine_change
        await self._broker.listen(self.id, self._on_notice)
        await self._consumers.start()
        await self._heartbeat()
        self._background.repeat(self._heartbeat, every=workers.HEARTBEAT_SECONDS)
        self._background.repeat(self._give_back_if_cut_off, every=CUT_OFF_SECONDS / 6)

    async def _drain(self, grace: float) -> None:
        """Take no more work, and let running jobs finish for a while."""
        self._state = WorkerState.DRAINING
        log.info("Stopping, with %d jobs in %d slots", *self._consumers.taken)
        await self._consumers.adjust()
        if endings := [held.ending for held in self._held.values()]:
            log.info("Waiting up to %g s for them", grace)
            await asyncio.wait(endings, timeout=grace)
        await self._finish_streams()

    async def _finish_streams(self) -> None:
        """While the model's weights are being replaced, no successor may be left for a stream."""
        if not any(held.is_stream for held in self._held.values()):
            return
        with suppress(StoreUnavailable):
            if await self._other_pools.have_another_version():
                for held in self._held.values():
                    if not held.is_stream:
                        held.end(AttemptEnd.HANDED_OVER)
                if streams := [held.ending for held in self._held.values() if held.is_stream]:
                    log.info("Finishing %d streams, as other weights serve the model", len(streams))
                    await asyncio.wait(streams)

    async def _stop(self) -> None:
        """Hand over whatever still runs, and leave the fleet."""
        self._state = WorkerState.DRAINING
        await self._consumers.close()
        for held in self._held.values():
            held.end(AttemptEnd.HANDED_OVER)
        await self._background.close(grace=5)
        self._state = WorkerState.STOPPED
        try:
            await self._heartbeat()
        except StoreUnavailable as error:
            log.warning("%s", error)

    def _takes_jobs(self) -> bool:
        is_running = self._state == WorkerState.READY and self._engine.ready.is_set()
        return is_running and self._quarantine.is_empty and not self._is_cut_off()

    def _is_cut_off(self) -> bool:
        return time.monotonic() - self._last_heard > CUT_OFF_SECONDS

    async def _give_back_if_cut_off(self) -> None:
        """If a claim that is under way succeeds after all, the next holder takes over."""
        if self._is_cut_off():
            await self._consumers.adjust()  # or they would come straight back
            for held in self._held.values():
                if held.attempt is None:
                    held.delivery.give_back()

    def _on_engine_change(self) -> None:
        self._consumers.reconsider()
        if not self._engine.ready.is_set():
            for held in self._held.values():  # those that it was running have ended already
                held.end(AttemptEnd.HANDED_OVER)

    def _on_delivery(self, source: Source, delivery: Delivery) -> None:
        try:
            work = messages.decode_work(delivery.body)
        except MalformedMessage as error:
            log.warning("Setting a message aside: %s", error)
            delivery.set_aside()
            return
        if held := self._held.get(work):
            # It came again after a reconnection or the consumer timeout. Carry on under this copy.
            held.delivery.ack()
            self._consumers.count(held.source, -1, -held.sequences)
            held.source, held.delivery = source, delivery
        else:
            held = self._held[work] = _Unacked(source, delivery)
            self._background.spawn(self._handle(work, held))
            if not self._takes_jobs():  # it was on its way when we stopped
                held.end(AttemptEnd.HANDED_OVER)
        self._consumers.count(source, 1, held.sequences)

    def _on_notice(self, body: bytes) -> None:
        try:
            notice = messages.decode_notice(body)
        except MalformedMessage as error:
            log.warning("Ignoring a message: %s", error)
            return
        if isinstance(notice, FlushCaches):
            self._engine.clear_caches()
            return
        for work, held in self._held.items():
            if work.job_id != notice.job_id:
                continue
            if isinstance(notice, Cancel):
                held.end(AttemptEnd.CANCELLED)
            elif isinstance(held.checkpointer, GatewayCheckpointer):
                held.checkpointer.resend(notice.offsets)

    async def _handle(self, work: Work, held: _Unacked) -> None:
        try:
            claim = await self._claim(work, held)
            is_suspect = False
            while claim and (claim := await self._attempt(claim, held, is_suspect)):
                held.ending, is_suspect = asyncio.Future(), True
        except Exception:
            # The sweep would leave it alone for as long as we live, so it must end here.
            fields = about(job_id=work.job_id, attempt=held.attempt, worker=self.id)
            log.exception("The job could not be read or stored", extra=fields)
            held.delivery.set_aside()
            await self._store.write_patiently(jobs.give_up, work, INTERNAL_ERROR)
            self.metrics.count_failure(INTERNAL_ERROR)
        else:
            held.delivery.ack()
        finally:
            held.end(AttemptEnd.DISOWNED)
            del self._held[work]
            self._consumers.count(held.source, -1, -held.sequences)

    async def _claim(self, work: Work, held: _Unacked) -> Claim | None:
        """A running job's message comes again when the broker has lost its owner. But the one that
        was lost may be this worker, reading an old copy, and the owner its healthy successor."""
        store, rival = self._store, None
        ours = work, self.id, self.pool.fingerprint
        while not (claim := await store.write_patiently(jobs.claim, *ours, rival)):
            rival = await store.read_patiently(jobs.running_attempt, work)
            if rival is None or not await held.has_message():
                break
        return claim

    async def _attempt(self, claim: Claim, held: _Unacked, is_suspect: bool) -> Claim | None:
        """Returns the job's next attempt, if a crash has made it a suspect."""
        self._log.started(claim)
        # No one job fills a worker: the engine makes room beside it for another tenant's.
        sequences = min(claim.request.num_choices, max(self.capacity.max_running // 2, 1))
        self._consumers.count(held.source, 0, sequences - held.sequences)
        held.attempt, held.sequences = claim.attempt, sequences
        held.is_stream = claim.request.stream
        if not self.pool.can_run(needs := Needs.of(claim.request)):
            self._log.interrupted(claim, AttemptEnd.HANDED_OVER)
            await self._forward(claim, needs, None)
            return None
        if claim.cancel_requested:
            held.end(AttemptEnd.CANCELLED)
        if is_suspect:
            self._quarantine.admit(held.ending)
        if held.ending.done() and held.ending.result() != AttemptEnd.CANCELLED:
            self._log.interrupted(claim, held.ending.result())
            await self._hand_over(claim, False, None)
            return None

        checkpointer = held.checkpointer = checkpointer_for(
            claim, self.pool.fingerprint, self._store, self._events
        )
        record = (
            on_trial(claim, held.ending, checkpointer.record) if is_suspect else checkpointer.record
        )
        has_more_room = partial(self._other_pools.have_more_room, claim.request)
        attempt = Attempt(claim, self._pipeline, held.ending, record, has_more_room)
        try:
            keys = {image.sha256 for image in claim.request.images}
            files = await self._store.read_patiently(images.read, keys) if keys else {}
            checkpoint = await checkpointer.recover(held.ending)
            if is_suspect:
                await self._quarantine.wait_for_turn(claim, held.ending)
            ending = await attempt.run(files, checkpoint)
        except RequestError as error:
            await self._finish(claim, attempt, Status.FAILED, error.failure)
            return None
        except Exception:
            log.exception("The attempt failed", extra=self._log.about(claim))
            await self._finish(claim, attempt, Status.FAILED, INTERNAL_ERROR)
            return None

        if ending in REASONS:
            self._log.interrupted(claim, ending)
        verdict = judge(claim.crashes + 1, was_alone=self._engine.jobs_lost == 1)
        await checkpointer.settle(
            resumable=ending in (AttemptEnd.CRASHED, AttemptEnd.HANDED_OVER, AttemptEnd.OUTGROWN)
        )
        match ending:
            case AttemptEnd.COMPLETED:
                await self._finish(claim, attempt, Status.COMPLETED, None)
            case AttemptEnd.CANCELLED:
                await self._finish(claim, attempt, Status.CANCELLED, CANCELLED)
            case AttemptEnd.EXPIRED:
                await self._finish(claim, attempt, Status.EXPIRED, EXPIRED)
            case AttemptEnd.DISOWNED:
                await self._store.write_patiently(usage.record, claim.job_id, attempt.usage())
            case AttemptEnd.OUTGROWN:
                needs = self._other_pools.needs_more_room(claim.request)
                await self._forward(claim, needs, attempt.usage())
            case AttemptEnd.CRASHED if verdict == Verdict.CULPRIT:
                log.error("It crashes the engine even alone", extra=self._log.about(claim))
                await self._finish(claim, attempt, Status.FAILED, conviction(claim.crashes + 1))
            case AttemptEnd.CRASHED if (
                verdict == Verdict.SUSPECT and self._state == WorkerState.READY
            ):
                return await self._store.write_patiently(jobs.retry_after_crash, claim)
            case AttemptEnd.CRASHED | AttemptEnd.HANDED_OVER:
                await self._hand_over(claim, ending is AttemptEnd.CRASHED, attempt.usage())
        return None

    async def _hand_over(self, claim: Claim, crashed: bool, used: Usage | None) -> None:
        await self._consumers.adjust()  # or it might come straight back
        if again := await self._store.write_patiently(jobs.release, claim, crashed, used):
            self._background.spawn(enqueue(self._store, self._broker, *again))

    async def _forward(self, claim: Claim, needs: Needs, used: Usage | None) -> None:
        pool = await self._other_pools.choose(needs)
        if again := await self._store.write_patiently(jobs.forward, claim, needs, pool, used):
            self._background.spawn(enqueue(self._store, self._broker, *again))

    async def _finish(
        self, claim: Claim, attempt: Attempt, status: Status, error: Failure | None
    ) -> None:
        choices = [] if status == Status.FAILED else attempt.choices()
        outcome = Outcome(status, choices, attempt.usage(), error)
        prefill_ms, timings = attempt.prefill_ms, attempt.timings()
        if not await self._store.write_patiently(jobs.finish, claim, outcome, prefill_ms):
            self._log.interrupted(claim, AttemptEnd.DISOWNED)
            await self._store.write_patiently(usage.record, claim.job_id, outcome.usage)
            return
        self._log.ended(claim, outcome, timings)
        if claim.reply_to:
            self._events.announce(claim.reply_to, claim.job_id, outcome)

    def _reported_state(self) -> WorkerState:
        if self._state == WorkerState.READY and not self._engine.ready.is_set():
            return WorkerState.RESTARTING
        if self._state == WorkerState.READY and not self._broker.ready:
            return WorkerState.DISCONNECTED
        return self._state

    async def _heartbeat(self) -> None:
        engine = self._engine
        report = WorkerReport(
            id=self.id,
            pool=self.pool,
            source=self._source,
            host=socket.gethostname(),
            pid=os.getpid(),
            device=engine.capacity.device,
            slots=engine.capacity.max_running,
            kv_total=engine.capacity.kv_tokens,
            state=self._reported_state(),
            running=engine.num_sequences,
            kv_used=engine.kv_used,
        )
        # The answer says nothing about attempts that begin after the question.
        asked = [(work.job_id, held, held.attempt) for work, held in self._held.items()]
        owned = await self._store.write(workers.heartbeat, report)
        self._last_heard = time.monotonic()
        self._consumers.reconsider()
        for job_id, held, attempt in asked:
            if attempt is None or attempt != held.attempt:
                continue
            if job_id not in owned or owned[job_id].attempt != attempt:
                held.end(AttemptEnd.DISOWNED)
            elif owned[job_id].cancel_requested:
                held.end(AttemptEnd.CANCELLED)
            elif owned[job_id].is_overdue:
                held.end(AttemptEnd.EXPIRED)
        await self._share_surplus()

    async def _share_surplus(self) -> None:
        """Hand over jobs that keep waiting for a slot here, if other workers have some to spare."""
        before, self._without_slot, taken = self._without_slot, set(), 0
        for held in sorted(self._held.values(), key=lambda held: held.source.lane == Lane.BATCH):
            if taken >= self.capacity.max_running:
                self._without_slot.add(held)
            taken += held.sequences
        if surplus := before & self._without_slot:
            spare = await self._store.read(workers.spare_slots, self.pool, self.id)
            for held in surplus:
                if spare > 0:
                    held.end(AttemptEnd.HANDED_OVER)
                    spare -= held.sequences

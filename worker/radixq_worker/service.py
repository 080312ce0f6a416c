"""The worker's side of the job protocol: claim, generate, commit, announce, and only then ack."""

import asyncio
import logging
import os
import secrets
import socket
from dataclasses import dataclass, field

from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker, Delivery, Lane, Route
from radixq_shared.errors import RequestError
from radixq_shared.handoff import enqueue
from radixq_shared.jobs import CANCELLED, Failure, Outcome, Status
from radixq_shared.messages import FlushCaches, MalformedMessage, Work
from radixq_shared.store import Store, StoreUnavailable, images, jobs, workers
from radixq_shared.store.workers import WorkerReport, WorkerState
from radixq_worker.generation import Ending, Generation, Pipeline
from radixq_worker.outbox import Outbox
from radixq_worker.witnesses import witness_for

log = logging.getLogger(__name__)

MAX_CRASHES = 3
ENGINE_CRASHED = Failure(
    500, "engine_crashed", f"The engine crashed {MAX_CRASHES} times while it ran this request."
)
INTERNAL_ERROR = Failure(500, "internal_error", "The worker failed on this request; see its log.")


@dataclass
class _Held:
    """A work message that this worker has not settled."""

    delivery: Delivery
    attempt: int | None = None  # known once it is claimed
    ending: asyncio.Future[Ending] = field(default_factory=asyncio.Future)

    def end(self, how: Ending) -> None:
        if not self.ending.done():
            self.ending.set_result(how)


class Worker:
    def __init__(
        self, model: str, source: str, pipeline: Pipeline, store: Store, broker: Broker
    ) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.model = model
        self._source = source
        self.capacity = pipeline.engine.capacity
        self._pipeline = pipeline
        self._store = store
        self._broker = broker
        self._outbox = Outbox(broker)
        self._fingerprint = pipeline.encoder.fingerprint
        self._state = WorkerState.READY
        self._held: dict[Work, _Held] = {}
        self._background = Background()

    async def start(self) -> None:
        await self._broker.listen(self.id, self._on_notice)
        await self._heartbeat()
        self._background.repeat(self._heartbeat, every=workers.HEARTBEAT_SECONDS)
        prefetch = self.capacity.max_running
        self._subscriptions = [
            await self._broker.consume(Route(self.model, lane), prefetch, self._on_delivery)
            for lane in Lane
        ]

    async def drain(self, grace: float) -> None:
        """Take no more work, and let running jobs finish for a while."""
        self._state = WorkerState.DRAINING
        await self._unsubscribe()
        if endings := [held.ending for held in self._held.values()]:
            log.info("Waiting up to %g s for %d running jobs", grace, len(endings))
            await asyncio.wait(endings, timeout=grace)

    async def stop(self) -> None:
        """Hand over whatever still runs, and leave the fleet."""
        await self._unsubscribe()
        for held in self._held.values():
            held.end(Ending.HANDED_OVER)
        await self._background.close(grace=5)
        self._state = WorkerState.STOPPED
        try:
            await self._heartbeat()
        except StoreUnavailable as error:
            log.warning("%s", error)

    async def _unsubscribe(self) -> None:
        for subscription in self._subscriptions:
            await subscription.cancel()

    def _on_delivery(self, delivery: Delivery) -> None:
        try:
            work = messages.decode_work(delivery.body)
        except MalformedMessage as error:
            log.warning("Setting a message aside: %s", error)
            delivery.set_aside()
            return
        if held := self._held.get(work):
            # It came again after a reconnection or the consumer timeout. Carry on under this copy.
            held.delivery.ack()
            held.delivery = delivery
        else:
            self._held[work] = _Held(delivery)
            self._background.spawn(self._handle(work, self._held[work]))

    def _on_notice(self, body: bytes) -> None:
        try:
            notice = messages.decode_notice(body)
        except MalformedMessage as error:
            log.warning("Ignoring a message: %s", error)
            return
        if isinstance(notice, FlushCaches):
            self._pipeline.engine.clear_caches()
            return
        for work, held in self._held.items():
            if work.job_id == notice.job_id:
                held.end(Ending.CANCELLED)

    async def _handle(self, work: Work, held: _Held) -> None:
        try:
            claim = await self._store.write_patiently(jobs.claim, work, self.id, self._fingerprint)
            if claim is not None:
                held.attempt = claim.attempt
                if claim.cancel_requested:
                    held.end(Ending.CANCELLED)
                await self._attempt(claim, held)
        except Exception:
            # The sweep would leave it alone for as long as we live, so it must end here.
            log.exception("Job %r could not be read or stored", work.job_id)
            held.delivery.set_aside()
            await self._store.write_patiently(jobs.give_up, work, INTERNAL_ERROR)
        else:
            held.delivery.ack()
        finally:
            held.end(Ending.DISOWNED)
            del self._held[work]

    async def _attempt(self, claim: jobs.Claim, held: _Held) -> None:
        witness = witness_for(claim, self._fingerprint, self._store, self._outbox)
        generation = Generation(claim, self._pipeline, held.ending, witness.record)
        try:
            keys = {image.sha256 for image in claim.request.images}
            files = await self._store.read_patiently(images.read, keys) if keys else {}
            ending = await generation.run(files, await witness.recover())
        except RequestError as error:
            await self._finish(claim, generation, Status.FAILED, error.failure)
            return
        except Exception:
            log.exception("Job %s failed", claim.job_id)
            await self._finish(claim, generation, Status.FAILED, INTERNAL_ERROR)
            return

        await witness.settle(resumable=ending in (Ending.CRASHED, Ending.HANDED_OVER))
        match ending:
            case Ending.COMPLETED:
                await self._finish(claim, generation, Status.COMPLETED, None)
            case Ending.CANCELLED:
                await self._finish(claim, generation, Status.CANCELLED, CANCELLED)
            case Ending.CRASHED if claim.crashes + 1 >= MAX_CRASHES:
                await self._finish(claim, generation, Status.FAILED, ENGINE_CRASHED)
            case Ending.CRASHED | Ending.HANDED_OVER:
                crashed = ending is Ending.CRASHED
                if again := await self._store.write_patiently(jobs.release, claim, crashed):
                    self._background.spawn(enqueue(self._store, self._broker, *again))

    async def _finish(
        self, claim: jobs.Claim, generation: Generation, status: Status, error: Failure | None
    ) -> None:
        choices = [] if status == Status.FAILED else generation.choices()
        outcome, prefill_ms = (
            Outcome(status, choices, generation.usage(), error),
            generation.prefill_ms,
        )
        stored = await self._store.write_patiently(jobs.finish, claim, outcome, prefill_ms)
        if stored and claim.reply_to:
            self._outbox.announce(claim.reply_to, claim.job_id, outcome)

    def _reported_state(self) -> WorkerState:
        if self._state == WorkerState.READY and not self._pipeline.engine.ready.is_set():
            return WorkerState.RESTARTING
        if self._state == WorkerState.READY and not self._broker.ready:
            return WorkerState.DISCONNECTED
        return self._state

    async def _heartbeat(self) -> None:
        engine = self._pipeline.engine
        report = WorkerReport(
            id=self.id,
            model=self.model,
            source=self._source,
            host=socket.gethostname(),
            pid=os.getpid(),
            device=engine.capacity.device,
            accepts_images=self._pipeline.encoder.accepts_images,
            context_length=engine.capacity.context_length,
            slots=engine.capacity.max_running,
            kv_total=engine.capacity.kv_tokens,
            state=self._reported_state(),
            running=engine.num_sequences,
            kv_used=engine.kv_used,
        )
        # The answer says nothing about jobs that are claimed after the question.
        claimed = [(work.job_id, held) for work, held in self._held.items() if held.attempt]
        owned = await self._store.write(workers.heartbeat, report)
        for job_id, held in claimed:
            if job_id not in owned or owned[job_id].attempt != held.attempt:
                held.end(Ending.DISOWNED)
            elif owned[job_id].cancel_requested:
                held.end(Ending.CANCELLED)

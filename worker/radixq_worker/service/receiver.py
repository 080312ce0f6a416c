"""Receives work messages from the broker, and keeps track of each until it is acked."""

import asyncio
import logging
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field

from radixq_shared import messages
from radixq_shared.broker import Broker, Delivery
from radixq_shared.messages import MalformedMessage, Work
from radixq_shared.store.workers import WorkerState
from radixq_worker.service.attempts.checkpointing import Checkpointer
from radixq_worker.service.attempts.end import AttemptEnd, EndSignal
from radixq_worker.service.consumers import QueueConsumers, WorkQueue
from radixq_worker.service.status import WorkerStatus

log = logging.getLogger(__name__)

VACATE_POLL_SECONDS = 0.01


@dataclass(eq=False)
class UnackedJob:
    work: Work
    queue: WorkQueue
    delivery: Delivery  # the latest copy of the message
    end_signal: EndSignal = field(default_factory=EndSignal)  # of the current attempt
    # The rest is known once the job is claimed.
    attempt: int | None = None
    slots: int = 1
    is_stream: bool = False
    checkpointer: Checkpointer | None = None

    async def has_message(self) -> bool:
        """Ask the broker whether the message is still this worker's."""
        while not await (delivery := self.delivery).is_unacked():
            if delivery is self.delivery:  # no other copy has come in the meantime
                return False
        return True


class JobReceiver:
    def __init__(
        self,
        broker: Broker,
        pool: str,
        worker_id: str,
        slots: int,
        status: WorkerStatus,
        on_job: Callable[[UnackedJob], None],
    ) -> None:
        """`on_job` is given each new job, and must see that it is settled and then removed."""
        self.consumers = QueueConsumers(
            broker, pool, worker_id, slots, status.takes_jobs, self._on_delivery
        )
        self._slots = slots
        self._status = status
        self._on_job = on_job
        self._jobs: dict[Work, UnackedJob] = {}

    @property
    def jobs(self) -> Collection[UnackedJob]:
        return self._jobs.values()

    def count_choices(self, job: UnackedJob, num_choices: int) -> None:
        # No single job fills a worker: the engine makes room beside it for another tenant's.
        slots = min(num_choices, max(self._slots // 2, 1))
        self.consumers.count(job.queue, 0, slots - job.slots)
        job.slots = slots

    def renew_end_signal(self, job: UnackedJob) -> None:
        """Give the job's next attempt its own signal, already set if the worker is stopping."""
        job.end_signal = EndSignal()
        if self._status.state != WorkerState.READY:
            job.end_signal.set(AttemptEnd.HANDED_OVER)

    def remove(self, job: UnackedJob) -> None:
        del self._jobs[job.work]
        self.consumers.count(job.queue, -1, -job.slots)

    def hand_over_all(self) -> None:
        for job in self.jobs:
            job.end_signal.set(AttemptEnd.HANDED_OVER)

    async def vacate(self, end_signal: EndSignal, staying: Container[EndSignal]) -> None:
        """Hand over all jobs but those `staying`. Return when they are gone, or at `end_signal`."""
        while not end_signal.done():
            leaving = [job for job in self.jobs if job.end_signal not in staying]
            if not leaving:
                return
            for job in leaving:
                if job.attempt is not None:  # a job that is not claimed yet may turn out to stay
                    job.end_signal.set(AttemptEnd.HANDED_OVER)
            await asyncio.wait([end_signal], timeout=VACATE_POLL_SECONDS)

    async def give_back_if_cut_off(self) -> None:
        """Return unclaimed jobs to their queues while SQL is out of reach. If a pending claim
        succeeds after all, the worker that gets the message next takes the job over."""
        if self._status.is_cut_off():
            await self.consumers.adjust()  # or the messages would come straight back
            for job in self.jobs:
                if job.attempt is None:
                    job.delivery.give_back()

    def _on_delivery(self, queue: WorkQueue, delivery: Delivery) -> None:
        try:
            work = messages.decode_work(delivery.body)
        except MalformedMessage as error:
            log.warning("Setting a message aside: %s", error)
            delivery.set_aside()
            return
        if job := self._jobs.get(work):
            # Redelivered after a reconnection or the consumer timeout. Go on with the new copy.
            job.delivery.ack()
            self.consumers.count(job.queue, -1, -job.slots)
            job.queue, job.delivery = queue, delivery
        else:
            job = self._jobs[work] = UnackedJob(work, queue, delivery)
            self._on_job(job)
            if not self._status.takes_jobs():  # the message was on its way when we stopped
                job.end_signal.set(AttemptEnd.HANDED_OVER)
        self.consumers.count(queue, 1, job.slots)

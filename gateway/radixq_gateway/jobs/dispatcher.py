"""The gateway's side of the job protocol: accept, follow and cancel."""

import logging
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from radixq_gateway.fleet.cache_affinity import Affinity
from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.jobs.admission import Admission, Receipt, Repeated
from radixq_gateway.jobs.attachment import Attachment
from radixq_gateway.jobs.following import PURGED
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.enqueue import enqueue
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Failure, Status
from radixq_shared.logs import about
from radixq_shared.messages import (
    Cancel,
    MalformedMessage,
    Progress,
    Resend,
    Resumed,
    Resuming,
    Work,
)
from radixq_shared.pools import Needs
from radixq_shared.store import Store, StoreUnavailable
from radixq_shared.store.jobs import checkpoints, lifecycle, purging, records, usage
from radixq_shared.store.jobs.lifecycle import NewJob
from radixq_shared.store.tenants.keys import Quota

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        store: Store,
        broker: Broker,
        fleet: Fleet,
        admission: Admission,
        affinity: Affinity,
        background: Background,
    ) -> None:
        self.address = f"gateway-{socket.gethostname()}-{secrets.token_hex(4)}"
        self._store = store
        self._broker = broker
        self._fleet = fleet
        self._admission = admission
        self._affinity = affinity
        self._background = background
        self._attached: dict[str, Attachment] = {}
        self._closing = False

    async def start(self) -> None:
        await self._broker.listen(self.address, self._on_events)

    async def submit(self, job: NewJob, quota: Quota) -> Receipt:
        """Accept a job that runs whether or not anyone waits for it."""
        job = self._affinity.assign(job)
        receipt = await self._admission.accept(job, quota, None)
        if not receipt.held:
            work = Work(job.id, lifecycle.FIRST_DISPATCH)
            self._background.spawn(enqueue(self._store, self._broker, job.route, work, job.worker))
        return receipt

    @asynccontextmanager
    async def attach(self, job: NewJob, quota: Quota) -> AsyncIterator[tuple[Attachment, Receipt]]:
        """Accept a job and follow it. Leaving the block before it has ended cancels it."""
        job = self._affinity.assign(job)
        with self._affinity.placed(job):
            async with self._attach(job, quota) as attached:
                yield attached

    @asynccontextmanager
    async def _attach(self, job: NewJob, quota: Quota) -> AsyncIterator[tuple[Attachment, Receipt]]:
        # A client that has named its request may ask again, so the job and its result must stay.
        may_be_repeated = job.idempotency_key is not None
        attachment = Attachment(job.id, job.model, Needs.of(job.request), job.keep_content)
        self._attached[job.id] = attachment
        may_exist = True
        try:
            try:
                receipt = await self._admission.accept(job, quota, self.address)
            except (RequestError, Repeated, BrokerUnavailable, StoreUnavailable):
                may_exist = False
                raise
            attachment.accepted = True
            if not receipt.held:
                # The job will run whatever happens to this publish, so the client need not wait.
                self._background.spawn(self._publish(job, attachment))
            yield attachment, receipt
        finally:
            del self._attached[job.id]
            if uncounted := attachment.uncounted:  # their worker may have been killed
                self._background.spawn(self._store.write_patiently(usage.record, job.id, uncounted))
            if may_exist and attachment.outcome is None and not (self._closing or may_be_repeated):
                self._background.spawn(self._abandon(job.id, attachment.failure))
            if may_exist and not (job.keep_content or may_be_repeated):
                self._background.spawn(self._store.write(purging.purge, [job.id]))

    async def cancel(self, job_id: str) -> None:
        log.info("Cancelling, as a client has asked", extra=about(job_id=job_id))
        if worker := await self._store.write(lifecycle.cancel, job_id):
            self._broker.send(worker, messages.encode(Cancel(job_id)))

    async def check_on_silent_jobs(self) -> None:
        """Find jobs whose events were lost, and those that still wait for a worker."""
        attached = [a for a in self._attached.values() if a.accepted and not a.is_over]
        if not attached:
            return
        unfinished = await self._store.read(lifecycle.unfinished, [a.job_id for a in attached])
        for attachment in attached:
            model, needs = attachment.model, attachment.needs
            status = unfinished.get(attachment.job_id)
            if attachment.is_over:
                continue
            if status is None:
                await self._read_outcome(attachment)
            elif status == Status.QUEUED and self._fleet.is_deserted(model, needs):
                attachment.fail(self._fleet.no_worker(model))
            elif gap := attachment.take_gap():
                self._background.spawn(self._ask_again(gap))
            elif status == Status.QUEUED and (work := attachment.unrecorded):
                attachment.unrecorded = None
                self._background.spawn(self._store.write(lifecycle.confirm, work))

    def detach_all(self) -> None:
        """Send the clients away, but let their jobs run on: the results can be fetched later."""
        self._closing = True
        for attachment in self._attached.values():
            if not attachment.is_over:
                message = f"The gateway is shutting down. The job {attachment.job_id} goes on."
                attachment.fail(RequestError(message, code="shutting_down", status=503))

    async def _ask_again(self, gap: Resend) -> None:
        if worker := await self._store.read(lifecycle.owner, gap.job_id):
            self._broker.send(worker, messages.encode(gap))

    async def _abandon(self, job_id: str, failure: Failure | None) -> None:
        log.info("Cancelling, as no client waits for it", extra=about(job_id=job_id))
        if worker := await self._store.write_patiently(lifecycle.cancel, job_id, failure):
            self._broker.send(worker, messages.encode(Cancel(job_id)))

    async def _publish(self, job: NewJob, attachment: Attachment) -> None:
        work = Work(job.id, lifecycle.FIRST_DISPATCH)
        await self._broker.publish(job.route, messages.encode(work), job.worker)
        # A claim makes it moot, so SQL hears of this only if the job is later found waiting.
        attachment.unrecorded = work

    def _on_events(self, body: bytes) -> None:
        try:
            events = messages.decode_events(body).events
        except MalformedMessage as error:
            log.warning("Ignoring a message: %s", error)
            return
        for event in events:
            if (attachment := self._attached.get(event.job_id)) is None:
                if isinstance(event, Resuming):  # or its worker would wait for a checkpoint
                    attempt = event.job_id, event.attempt
                    self._background.spawn(self._store.write(lifecycle.detach, *attempt))
            elif isinstance(event, Progress):
                attachment.on_progress(event)
            elif isinstance(event, Resuming):
                if (deltas := attachment.on_resuming(event)) is not None:
                    checkpoint = event.job_id, event.attempt, deltas
                    self._background.spawn(self._store.write(checkpoints.hand_over, *checkpoint))
            elif isinstance(event, Resumed):
                attachment.on_resumed(event)
            elif event.outcome is not None:
                attachment.on_outcome(event.outcome)
            else:
                self._background.spawn(self._read_outcome(attachment))

    async def _read_outcome(self, attachment: Attachment) -> None:
        if not attachment.wants_outcome:
            return  # a later look for silent jobs comes back to it
        job = await self._store.read(records.read, attachment.job_id)
        if job is not None and job.outcome is not None:
            attachment.on_outcome(job.outcome)
        elif not attachment.is_over:
            attachment.fail(RequestError.from_failure(PURGED))

"""The gateway's side of the job protocol: accept, follow and cancel."""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from radixq_gateway.attachment import Attachment
from radixq_gateway.fleet import Fleet, no_worker
from radixq_shared import messages
from radixq_shared.background import Background
from radixq_shared.broker import Broker, BrokerUnavailable
from radixq_shared.errors import RequestError
from radixq_shared.jobs import Status
from radixq_shared.messages import Cancel, MalformedMessage, Progress, Work
from radixq_shared.store import Store, jobs, recovery
from radixq_shared.store.jobs import NewJob

log = logging.getLogger(__name__)

CONFIRM_DELAY_SECONDS = 1.0


class Dispatcher:
    def __init__(
        self, store: Store, broker: Broker, fleet: Fleet, background: Background, job_timeout: float
    ) -> None:
        self.address = f"gateway-{socket.gethostname()}-{secrets.token_hex(4)}"
        self._store = store
        self._broker = broker
        self._fleet = fleet
        self._background = background
        self._job_timeout = job_timeout
        self._attached: dict[str, Attachment] = {}
        self._closing = False

    async def start(self) -> None:
        await self._broker.listen(self.address, self._on_events)

    @asynccontextmanager
    async def attach(self, job: NewJob) -> AsyncIterator[tuple[Attachment, datetime]]:
        """Accept a job and follow it. Leaving the block before it has ended cancels it."""
        if not self._broker.ready:
            raise BrokerUnavailable("The broker is unavailable")
        attachment = self._attached[job.id] = Attachment(job.id, job.model)
        try:
            created_at = await self._store.write(jobs.accept, job, self.address, self._job_timeout)
            attachment.accepted = True
            # The job will run now whatever happens to this publish, so the client need not wait.
            self._background.spawn(self._publish(attachment))
            yield attachment, created_at
        finally:
            del self._attached[job.id]
            if attachment.outcome is None and not self._closing:
                self._background.spawn(self._cancel(job.id))
            if not job.keep_content:
                self._background.spawn(self._store.write(recovery.purge, job.id))

    async def check_on_silent_jobs(self) -> None:
        """Find jobs whose last event was lost, or that wait for a worker that is not coming."""
        attached = [a for a in self._attached.values() if a.accepted and not a.is_over]
        if not attached:
            return
        unfinished = await self._store.read(jobs.unfinished, self.address)
        for attachment in attached:
            status = unfinished.get(attachment.job_id)
            if attachment.is_over:
                continue
            if status is None:
                await self._read_outcome(attachment)
            elif status == Status.QUEUED and self._fleet.is_deserted(attachment.model):
                attachment.fail(no_worker(attachment.model))

    def detach_all(self) -> None:
        """Send the clients away, but let their jobs run on: the results can be fetched later."""
        self._closing = True
        for attachment in self._attached.values():
            if not attachment.is_over:
                message = f"The gateway is shutting down. The job {attachment.job_id} goes on."
                attachment.fail(RequestError(message, code="shutting_down", status=503))

    async def _publish(self, attachment: Attachment) -> None:
        work = Work(attachment.job_id, jobs.FIRST_DISPATCH)
        await self._broker.publish(attachment.model, messages.encode(work))
        # Recording this at once would compete with the worker's claim, which makes it moot.
        await asyncio.sleep(CONFIRM_DELAY_SECONDS)
        if not attachment.was_claimed:
            await self._store.write(jobs.confirm, work)

    def _on_events(self, body: bytes) -> None:
        try:
            events = messages.decode_events(body).events
        except MalformedMessage as error:
            log.warning("Ignoring a message: %s", error)
            return
        for event in events:
            if (attachment := self._attached.get(event.job_id)) is None:
                continue
            if isinstance(event, Progress):
                attachment.on_progress(event)
            elif event.outcome is not None:
                attachment.on_outcome(event.outcome)
            else:
                self._background.spawn(self._read_outcome(attachment))

    async def _read_outcome(self, attachment: Attachment) -> None:
        job = await self._store.read(jobs.read, attachment.job_id)
        if job is not None and job.outcome is not None:
            attachment.on_outcome(job.outcome)
        elif not attachment.is_over:
            message = "The result was purged before it could be delivered."
            attachment.fail(RequestError(message, code="result_purged", status=500))

    async def _cancel(self, job_id: str) -> None:
        if worker := await self._store.write(jobs.cancel, job_id):
            self._broker.send(worker, messages.encode(Cancel(job_id)))

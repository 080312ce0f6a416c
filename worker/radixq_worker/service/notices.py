"""Messages that gateways address to one worker: cancel a job, resend a stream, flush the caches."""

import logging

from radixq_shared import messages
from radixq_shared.messages import Cancel, FlushCaches, MalformedMessage
from radixq_worker.service.attempts.checkpointing import GatewayCheckpointer
from radixq_worker.service.attempts.end import AttemptEnd
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.receiver import JobReceiver

log = logging.getLogger(__name__)


def handle_notice(engine: EngineClient, receiver: JobReceiver, body: bytes) -> None:
    try:
        notice = messages.decode_notice(body)
    except MalformedMessage as error:
        log.warning("Ignoring a message: %s", error)
        return
    if isinstance(notice, FlushCaches):
        engine.clear_caches()
        return
    for job in receiver.jobs:
        if job.work.job_id != notice.job_id:
            continue
        if isinstance(notice, Cancel):
            job.end_signal.set(AttemptEnd.CANCELLED)
        elif isinstance(job.checkpointer, GatewayCheckpointer):
            job.checkpointer.resend(notice.offsets)

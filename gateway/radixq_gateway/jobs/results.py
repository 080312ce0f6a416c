"""Stored jobs and batches on the wire."""

from datetime import datetime

from radixq_gateway.dialect import Dialects
from radixq_gateway.translation.draft import Json
from radixq_gateway.translation.endpoint import Body, Endpoint, JobInfo
from radixq_gateway.translation.errors import error_json
from radixq_shared.jobs import Failure, Status
from radixq_shared.store.batch.batches import Batch, Stage
from radixq_shared.store.jobs.lifecycle import Content
from radixq_shared.store.jobs.records import StoredJob

# radixq adopts OpenAI's names for a batch's status, in the console and the CLI too.
_STATUS_OF_STAGE = {
    Stage.CHECKING: "validating",
    Stage.LOADING: "validating",
    Stage.RUNNING: "in_progress",
    Stage.WRITING: "finalizing",
}


def job_info(job: StoredJob) -> JobInfo:
    return JobInfo(job.id, int(job.created_at.timestamp()), job.model, job.metadata, job.options)


def body_of(job: StoredJob, endpoint: Endpoint) -> Body:
    """What the plain call returned, or would have. Only a background job may be unfinished."""
    if job.outcome:
        return endpoint.respond(job_info(job), job.outcome)
    assert endpoint.pending_body
    return endpoint.pending_body(job_info(job), job.status)


def job_json(job: StoredJob, dialects: Dialects, sees_fleet: bool) -> Json:
    endpoint = dialects.endpoints.get(job.endpoint)  # a later release may have more endpoints
    outcome = job.outcome if job.content == Content.KEPT else None
    failure = outcome.error if outcome else None
    if failure and endpoint:
        failure = endpoint.rename_param(failure)
    elif job.error_code and not failure:
        failure = Failure(400, job.error_code, "The details are no longer stored.")
    return {
        "id": job.id,
        "object": "job",
        "status": job.status,
        "endpoint": job.endpoint,
        "model": job.model,
        "created_at": seconds(job.created_at),
        "expires_at": seconds(job.deadline),
        "finished_at": seconds(job.finished_at),
        "attempts": job.attempts,
        "worker": job.worker if sees_fleet else None,
        "result": body_of(job, endpoint) if endpoint and outcome and not failure else None,
        "error": failure and error_json(failure),
    }


def seconds(moment: datetime | None) -> int | None:
    return int(moment.timestamp()) if moment else None


def batch_status(batch: Batch) -> str:
    if batch.stage == Stage.ENDED:
        return str(batch.ending)
    return "cancelling" if batch.ending == Status.CANCELLED else _STATUS_OF_STAGE[batch.stage]

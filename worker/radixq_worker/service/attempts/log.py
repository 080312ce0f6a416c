"""Reports each attempt's start and end, to the log and to the metrics."""

import logging

from radixq_shared import logs
from radixq_shared.jobs import Failure, Outcome
from radixq_shared.store.jobs.attempts import Claim
from radixq_worker.service.attempts.end import AttemptEnd
from radixq_worker.service.attempts.stats import Timings
from radixq_worker.service.metrics import INTERRUPTIONS, WorkerMetrics

log = logging.getLogger(__name__)


class AttemptLog:
    def __init__(self, worker_id: str, metrics: WorkerMetrics) -> None:
        self._worker_id = worker_id
        self._metrics = metrics

    def about(self, claim: Claim, **fields: object) -> dict[str, object]:
        ids = {"job_id": claim.job_id, "batch_id": claim.batch_id, "attempt": claim.attempt}
        return logs.about(**ids, worker=self._worker_id, **fields)

    def started(self, claim: Claim) -> None:
        log.info("Started", extra=self.about(claim, queue_ms=_ms(claim.waited)))

    def interrupted(self, claim: Claim, reason: AttemptEnd) -> None:
        self._metrics.count_interruption(reason)
        level = logging.WARNING if reason is AttemptEnd.CRASHED else logging.INFO
        log.log(level, "Interrupted", extra=self.about(claim, reason=INTERRUPTIONS[reason]))

    def ended(self, claim: Claim, outcome: Outcome, timings: Timings) -> None:
        """An error's message may quote the request, so only its code is logged."""
        self._metrics.count_job(claim.batch_id is not None, outcome, timings)
        error, usage = outcome.error, outcome.usage
        fields = self.about(
            claim,
            status=outcome.status,
            code=error and error.code,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=usage.cached_tokens,
            completion_tokens=usage.completion_tokens,
            first_token_ms=_ms(timings.first_token),
            total_ms=_ms(timings.total),
        )
        level = logging.WARNING if error and error.status >= 500 else logging.INFO
        log.log(level, "Ended", extra=fields)

    def gave_up(self, failure: Failure) -> None:
        """Count a job that failed without an attempt's outcome."""
        self._metrics.count_failure(failure)


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(1000 * seconds)

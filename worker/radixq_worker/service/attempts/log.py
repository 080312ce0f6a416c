"""Reports each attempt's start and end, to the log, the metrics and the trace."""

import logging
from typing import TYPE_CHECKING

from radixq_shared import logs
from radixq_shared.jobs import Failure, Outcome
from radixq_shared.store.jobs.attempts import Claim
from radixq_worker.service.attempts.end import AttemptEnd
from radixq_worker.service.attempts.stats import AttemptStats, Timings
from radixq_worker.service.metrics import INTERRUPTIONS, WorkerMetrics

if TYPE_CHECKING:
    from radixq_worker.service.attempts.spans import AttemptSpans

log = logging.getLogger(__name__)


class AttemptLog:
    def __init__(
        self, worker_id: str, metrics: WorkerMetrics, spans: "AttemptSpans | None"
    ) -> None:
        self._worker_id = worker_id
        self._metrics = metrics
        self._spans = spans

    def about(self, claim: Claim, **fields: object) -> dict[str, object]:
        ids = {"job_id": claim.job_id, "batch_id": claim.batch_id, "attempt": claim.attempt}
        return logs.about(**ids, worker=self._worker_id, **fields)

    def started(self, claim: Claim) -> None:
        log.info("Started", extra=self.about(claim, queue_ms=_ms(claim.waited)))

    def interrupted(self, claim: Claim, reason: AttemptEnd, timings: Timings | None = None) -> None:
        """An attempt that never began has no `timings`."""
        self._metrics.count_interruption(reason)
        level = logging.WARNING if reason is AttemptEnd.CRASHED else logging.INFO
        log.log(level, "Interrupted", extra=self.about(claim, reason=INTERRUPTIONS[reason]))
        if self._spans:
            timings = timings or AttemptStats(claim.waited).timings([])
            self._spans.record(claim, timings, INTERRUPTIONS[reason])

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
        if self._spans:
            self._spans.record(claim, timings, outcome.status, outcome)

    def gave_up(self, failure: Failure) -> None:
        """Count a job that failed without an attempt's outcome."""
        self._metrics.count_failure(failure)


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(1000 * seconds)

"""Whether the fleet is well, as far as SQL can tell."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from radixq_shared.store.processes import Process, ProcessRole
from radixq_shared.store.reports.activity import Activity
from radixq_shared.store.reports.overview import LOST, Queue, WorkerStatus
from radixq_shared.store.workers import WorkerState

LONG_WAIT_SECONDS = 30
MANY_FAILURES = 0.01  # of the recent requests

_AILMENTS: dict[str, str] = {
    LOST: "has gone silent",
    WorkerState.RESTARTING: "is restarting its engine",
    WorkerState.DISCONNECTED: "has lost the broker",
}


class Verdict(StrEnum):
    HEALTHY = "healthy"
    DEGRADED = "degraded"
    DOWN = "down"  # no worker takes jobs, or no gateway is running


@dataclass(frozen=True)
class Health:
    verdict: Verdict
    problems: list[str]  # a sentence each


def assess(
    queues: list[Queue],
    workers: list[WorkerStatus],
    processes: list[Process],
    recent: Activity,
    is_scaled_to_zero: bool,
) -> Health:
    served = {worker.model for worker in workers if worker.state == WorkerState.READY}
    problems = [*_of_queues(queues, served)]
    problems += [f"Worker {w.id} {_AILMENTS[w.state]}." for w in workers if w.state in _AILMENTS]
    problems += _of_differences([worker for worker in workers if worker.is_alive])
    if recent.failures > MANY_FAILURES * recent.requests:
        problems.append(f"{recent.failures:,} of {recent.requests:,} recent requests failed.")
    roles = {process.role for process in processes}
    if ProcessRole.TASKS not in roles:
        problems.append("`radixq tasks` is not running, so batches, webhooks and retention wait.")
    if ProcessRole.GATEWAY not in roles:
        problems.insert(0, "No gateway is running.")
    if not served and not is_scaled_to_zero:
        return Health(Verdict.DOWN, ["No worker is taking jobs.", *problems])
    if ProcessRole.GATEWAY not in roles:
        return Health(Verdict.DOWN, problems)
    return Health(Verdict.DEGRADED if problems else Verdict.HEALTHY, problems)


def _of_differences(workers: list[WorkerStatus]) -> Iterator[str]:
    """Each job still reaches a worker that can run it, but a difference is rarely meant to last."""
    for model in sorted({worker.model for worker in workers}):
        for attribute in ("version", "task", "context_length"):
            values = Counter(getattr(w, attribute) for w in workers if w.model == model)
            if len(values) > 1:
                listed = ", ".join(f"{value or 'unknown'} on {n}" for value, n in values.items())
                yield f"The workers of {model} differ in {attribute.replace('_', ' ')}: {listed}."


def _of_queues(queues: list[Queue], served: set[str]) -> Iterator[str]:
    for queue in queues:
        if queue.model not in served and (queue.waiting or queue.batch_waiting):
            yield f"Jobs are waiting for {queue.model}, which has no worker."
        elif queue.oldest_seconds > LONG_WAIT_SECONDS:
            yield f"A job has waited {queue.oldest_seconds:,.0f} s for {queue.model}."

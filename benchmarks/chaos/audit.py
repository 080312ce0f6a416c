"""The guarantees, as checks of the clients' records against SQL."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.chaos.clients import Fate, Record
from benchmarks.cluster import Cluster
from benchmarks.stand_in.language import is_whole
from radixq_shared.jobs import Outcome, Status
from radixq_shared.store.sql import codec

# The database itself counts the results that are written for each job.
_COUNT_ENDINGS = """
    CREATE TABLE endings (job_id text);
    CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO endings VALUES (NEW.job_id); RETURN NULL; END';
    CREATE TRIGGER note_ending AFTER UPDATE OF outcome ON job_contents
        FOR EACH ROW EXECUTE FUNCTION note_ending()
"""
_JOBS = """
    SELECT id, attempts, request, outcome, coalesce(endings, 0) AS endings
    FROM jobs LEFT JOIN job_contents ON job_id = id
    LEFT JOIN (SELECT job_id AS id, count(*) AS endings FROM endings GROUP BY 1) AS e USING (id)
"""
_LAST_COUNT = re.compile(r"Stopping, with (\d+) jobs in (\d+) slots")


@dataclass(frozen=True)
class Stored:
    id: str
    tag: str  # empty if its content has been purged
    attempts: int
    endings: int
    outcome: Outcome | None


def count_endings(cluster: Cluster) -> None:
    with cluster.database.writing() as connection:
        connection.exec_driver_sql(_COUNT_ENDINGS)


def stored_jobs(cluster: Cluster) -> list[Stored]:
    return [
        Stored(
            row.id,
            "".join(re.findall(r"<request \d+>", row.request or "")),
            row.attempts,
            row.endings,
            codec.decode(row.outcome, Outcome) if row.outcome else None,
        )
        for row in cluster.sql(_JOBS)
    ]


def leaked_slots(worker: str, log: str) -> Iterator[str]:
    """From the log of a worker that was stopped while it was idle."""
    if not (count := _LAST_COUNT.search(log)):
        yield f"{worker} did not stop in order"
    elif count.groups() != ("0", "0"):
        yield f"{worker} was idle, but counted {count[1]} jobs in {count[2]} slots"


def violations(
    records: Sequence[Record], jobs: Sequence[Stored], killed_gateways: Collection[str]
) -> Iterator[str]:
    by_tag = defaultdict(list)
    for job in jobs:
        by_tag[job.tag].append(job)
    for record in records:
        for problem in _problems(record, by_tag.pop(record.tag, []), killed_gateways):
            yield f"{record.tag} ({record.kind}, {record.job_id}) {problem}"
    for strays in by_tag.values():
        yield f"{strays[0].id} is no client's job"


def _problems(record: Record, jobs: list[Stored], killed: Collection[str]) -> Iterator[str]:
    if record.fate == Fate.CUT_OFF and record.gateway not in killed:
        yield f"was cut off by {record.gateway}, which was not killed"
    if record.fate == Fate.FAILED and not (record.is_poison and record.error == "engine_crashed"):
        yield f"failed: {record.error}"
    if record.fate == Fate.REFUSED and jobs:
        yield f"was refused with {record.error}, but left a job"
    if len(jobs) > 1:
        yield f"made {len(jobs)} jobs"
    if record.job_id and record.job_id not in [job.id for job in jobs]:
        yield "was accepted, but has no job"
    for job in jobs:
        if job.endings != 1:
            yield f"ended {job.endings} times"
        if job.outcome:
            yield from _outcome_problems(record, job, job.outcome)


def _outcome_problems(record: Record, job: Stored, outcome: Outcome) -> Iterator[str]:
    allowed = {Status.FAILED} if record.is_poison else {Status.COMPLETED}
    if outcome.status not in allowed | ({Status.CANCELLED} if record.fate == Fate.LEFT else set()):
        yield f"is {outcome.status}"
    stored = {index: choice.text for index, choice in enumerate(outcome.choices)}
    if record.fate == Fate.ANSWERED and record.texts != stored:
        yield f"received {dict(record.texts)}, but {stored} is stored"
    # A stream whose client and worker are both gone has no checkpoint, and may start again.
    is_continued = outcome.status == Status.COMPLETED and job.attempts == 1
    if is_continued and not all(stored[i].startswith(text) for i, text in record.texts.items()):
        yield f"received {dict(record.texts)}, which does not begin {stored}"
    for choice in outcome.choices:
        if not is_whole(choice.text):
            yield f"has a token lost or repeated in {choice.text!r}"
        if choice.finish_reason == "length" and len(choice.text) != record.max_tokens:
            yield f"has {len(choice.text)} tokens of {record.max_tokens}"

"""The guarantees, as checks of the clients' records against SQL."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from benchmarks.stand_in.language import is_whole
from benchmarks.traffic.records import Cause, Fate, Record
from benchmarks.traffic.responses import expected_messages
from radixq_shared.jobs import ChatPrompt, Outcome, Status
from radixq_shared.store.jobs.records import read_request
from radixq_shared.store.sql import codec

# The database itself counts the results that are written for each job. A large result follows an
# empty placeholder, in the same transaction.
_POSTGRESQL_TRIGGER = """
    CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO endings VALUES (NEW.job_id); RETURN NULL; END';
    CREATE TRIGGER note_ending AFTER UPDATE OF outcome ON job_contents
        FOR EACH ROW WHEN (NEW.outcome IS DISTINCT FROM '') EXECUTE FUNCTION note_ending()
"""
_SQLITE_TRIGGER = """
    CREATE TRIGGER note_ending AFTER UPDATE OF outcome ON job_contents WHEN NEW.outcome IS NOT ''
        BEGIN INSERT INTO endings VALUES (NEW.job_id); END
"""
_JOBS = """
    SELECT id, attempts, request, outcome,
        (SELECT count(*) FROM endings WHERE job_id = id) AS endings
    FROM jobs LEFT JOIN job_contents ON job_id = id
"""


@dataclass(frozen=True)
class Stored:
    id: str
    tag: str  # empty if its content has been purged
    attempts: int
    endings: int
    outcome: Outcome | None


def count_endings(cluster: Cluster) -> None:
    database = cluster.database
    with database.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE endings (job_id text)")
        connection.exec_driver_sql("CREATE INDEX endings_by_job ON endings (job_id)")
        connection.exec_driver_sql(_SQLITE_TRIGGER if database.is_sqlite else _POSTGRESQL_TRIGGER)


def stored_jobs(cluster: Cluster, ids: list[str] | None = None) -> list[Stored]:
    """All of them, or on PostgreSQL, those with these ids."""
    rows = cluster.sql(_JOBS if ids is None else f"{_JOBS} WHERE id = ANY(:ids)", ids=ids)
    return [
        Stored(
            row.id,
            "".join(re.findall(r"<request \d+>", row.request or "")[-1:]),  # after any history
            row.attempts,
            row.endings,
            codec.decode(row.outcome, Outcome) if row.outcome else None,
        )
        for row in rows
    ]


def stored_messages(cluster: Cluster, job_id: str) -> list[tuple[str, str]]:
    """The role and the text of each message in a job's prompt."""
    with cluster.database.reading() as connection:
        request = read_request(connection, job_id)
    chats = [each for each in request.prompts if isinstance(each, ChatPrompt)] if request else []
    return [(m.role, "".join(map(str, m.parts))) for chat in chats for m in chat.messages]


def history_problems(record: Record, stored: list[tuple[str, str]]) -> Iterator[str]:
    expected = expected_messages(record)
    if stored != expected:
        yield f"{record.tag} has the history {stored}, not {expected}"
    # The stand-in has a token for each byte, so the count shows what the worker was given.
    tokens = len("".join(f"{role}:{text}" for role, text in [*expected, ("assistant", "")]))
    if record.prompt_tokens != tokens:
        yield f"{record.tag} had a prompt of {record.prompt_tokens} tokens, not {tokens}"


def tracebacks(roles: Iterable[Role], until: str | None = None) -> Iterator[str]:
    """In the logs, or only in what comes before the text `until`."""
    for role in roles:
        log = role.log.read_text()
        if "Traceback" in (log.partition(until)[0] if until else log):
            yield f"{role.log} has a traceback"


def violations(
    records: Sequence[Record], jobs: Sequence[Stored], lost_gateways: Collection[str]
) -> Iterator[str]:
    """Only the `lost_gateways`, which were killed or stopped, may have cut a client off."""
    by_tag = defaultdict(list)
    for job in jobs:
        by_tag[job.tag].append(job)
    for record in records:
        for problem in _problems(record, by_tag.pop(record.tag, []), lost_gateways):
            yield f"{record.tag} ({record.kind}, {record.job_id}) {problem}"
    for strays in by_tag.values():
        yield f"{strays[0].id} is no client's job"


def _problems(record: Record, jobs: list[Stored], lost: Collection[str]) -> Iterator[str]:
    cut_off_by = [each.gateway for each in record.interruptions if each.cause != Cause.HANG_UP]
    if record.fate == Fate.CUT_OFF or record.error == "shutting_down":
        cut_off_by.append(str(record.gateway))
    for gateway in set(cut_off_by).difference(lost):
        yield f"was cut off by {gateway}, which was neither killed nor stopped"
    if len({event.id for event in record.events}) < len(record.events):
        yield "received an event id twice"
    if record.fate == Fate.ANSWERED and record.events != record.replay:
        yield f"received {len(record.events)} events, and {len(record.replay)} others in a replay"
    if record.fate == Fate.FAILED and record.error not in record.excuses:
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
    has_failed = record.is_poison or record.error in record.excuses
    allowed = {Status.FAILED if has_failed else Status.COMPLETED}
    if outcome.status not in allowed | ({Status.CANCELLED} if record.fate == Fate.LEFT else set()):
        yield f"is {outcome.status}"
    stored = {index: choice.text for index, choice in enumerate(outcome.choices)}
    if record.fate == Fate.ANSWERED and record.texts != stored:
        yield f"received {dict(record.texts)}, but {stored} is stored"
    if record.fate == Fate.ANSWERED and record.logprobs is not None:
        for index, choice in enumerate(outcome.choices):
            logprobs = [entry.chosen.logprob for entry in choice.logprobs or ()]
            if record.logprobs.get(index) != logprobs or len(logprobs) < len(choice.text):
                yield f"has the logprobs {logprobs}, and received {record.logprobs.get(index)}"
    # Without a key, a stream that has lost both its gateway and its worker may start again.
    is_continued = outcome.status == Status.COMPLETED and job.attempts == 1
    if is_continued and not all(stored[i].startswith(text) for i, text in record.texts.items()):
        yield f"received {dict(record.texts)}, which does not begin {stored}"
    for choice in outcome.choices:
        if not is_whole(choice.text):
            yield f"has a token lost or repeated in {choice.text!r}"
        if choice.finish_reason == "length" and len(choice.text) != record.max_tokens:
            yield f"has {len(choice.text)} tokens of {record.max_tokens}"

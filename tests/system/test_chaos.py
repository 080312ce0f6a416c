"""A short round of every fault, and evidence that the audit behind it can fail."""

from collections import Counter, defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest

from benchmarks.chaos import faults
from benchmarks.chaos.infrastructure import Infrastructure
from benchmarks.chaos.memory import KINDS, MemoryLog, Process
from benchmarks.chaos.report import Report
from benchmarks.chaos.round import Plan, coverage_gaps, play
from benchmarks.traffic.audit import Stored, count_endings, stored_jobs, violations
from benchmarks.traffic.records import Cause, Fate, Interruption, Record, SeenEvent
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.store.jobs import lifecycle, purging
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.forks import Fork
from tests.support.servers import required


@pytest.mark.slow
async def test_a_round_of_every_fault_breaks_no_guarantee(tmp_path):
    plan = Plan(longest=2)
    with required(), Infrastructure.running(plan.disk_megabytes) as servers:
        report = await play(plan, servers, tmp_path, Fork)
    assert report.violations == []
    assert len(report.faults) == len(faults.ALL)
    assert any(job.attempts > 1 for job in report.jobs)
    assert report.resumed_after(Cause.HANG_UP)
    assert report.resumed_after(Cause.LOST_CONNECTION)
    assert {process.kind for process in report.memory.floors()} == set(KINDS)


@pytest.mark.parametrize(
    ("megabytes", "complaint"),
    [
        (lambda second: 100 + min(second, 300), ""),  # it warms up
        (lambda second: 100 + 50 * (second > 450), ""),  # one step
        (lambda second: 100 + second * (second % 50 > 5), ""),  # ever larger bursts
        (lambda second: 100 + second / 40, "still growing"),
        (lambda second: 100 + second / 40 + 900 * (second % 50 > 5), "still growing"),
        (lambda second: 100 if second > 200 else None, "no gateway lived long enough"),
    ],
)
def test_the_check_of_memory(megabytes, complaint):
    memory = MemoryLog()
    for second in range(601):
        for kind in KINDS:
            if size := megabytes(second) if kind == "gateway" else 100:
                memory.add(Process(kind, 1), second, size)
    violations = list(memory.violations())
    assert len(violations) == bool(complaint)
    assert complaint in "".join(violations)


def completed(text):
    return Outcome(Status.COMPLETED, [Choice(text, [], None, "length")])


RECORD = Record(
    "tag", "stream", 2, fate=Fate.ANSWERED, job_id="id", texts=defaultdict(str, {0: "AF"})
)
EVENT = SeenEvent("0-a", checksum=1)
JOB = Stored("id", "tag", attempts=1, endings=1, outcome=completed("AF"))


@pytest.mark.parametrize(
    ("changes", "stored", "complaint"),
    [
        ({}, [], "has no job"),
        ({}, [JOB, replace(JOB, id="twin")], "made 2 jobs"),
        ({}, [JOB, replace(JOB, tag="other")], "no client's job"),
        ({}, [replace(JOB, endings=2)], "ended 2 times"),
        ({}, [replace(JOB, endings=0, outcome=None)], "ended 0 times"),
        ({}, [replace(JOB, outcome=Outcome(Status.EXPIRED))], "is expired"),
        ({"fate": Fate.REFUSED}, [JOB], "left a job"),
        ({"texts": {0: "Af"}}, [JOB], "is stored"),
        ({"texts": {0: "a"}, "fate": Fate.CUT_OFF}, [JOB], "does not begin"),
        ({"texts": {0: "AA"}}, [replace(JOB, outcome=completed("AA"))], "lost or repeated"),
        ({"fate": Fate.CUT_OFF, "gateway": "spared"}, [JOB], "neither killed"),
        ({"interruptions": [Interruption(Cause.SHUTDOWN, "spared", range(0))]}, [JOB], "neither"),
        ({"events": [EVENT, EVENT], "replay": [EVENT, EVENT]}, [JOB], "id twice"),
        ({"events": [EVENT], "replay": [EVENT._replace(checksum=2)]}, [JOB], "in a replay"),
        ({"logprobs": {0: [-1.0, -2.0]}}, [JOB], "has the logprobs"),
        ({"is_poison": True}, [JOB], "is completed"),
        ({"fate": Fate.FAILED, "error": "worker_died"}, [JOB], "failed: worker_died"),
        ({"max_tokens": 3}, [JOB], "2 tokens of 3"),
    ],
)
def test_each_check_of_the_audit(changes, stored, complaint):
    cut_off = replace(RECORD, fate=Fate.CUT_OFF, gateway="killed")
    assert not [*violations([RECORD], [JOB], []), *violations([cut_off], [JOB], ["killed"])]
    assert complaint in " ".join(violations([replace(RECORD, **changes)], stored, ["killed"]))


@pytest.mark.parametrize(
    ("cause", "received", "is_gap"),
    [
        (Cause.LOST_CONNECTION, range(1), False),
        (Cause.LOST_CONNECTION, range(0), True),  # before the stream began
        (Cause.LOST_CONNECTION, range(2), True),  # after its last event
        (Cause.HANG_UP, range(1), True),
    ],
)
def test_a_round_that_kills_a_gateway_must_resume_a_stream(cause, received, is_gap):
    interruptions = [Interruption(cause, "killed", received)]
    record = replace(RECORD, events=[EVENT, EVENT], interruptions=interruptions)
    assert any(coverage_gaps(Report([record], faults=Counter(kill_gateway=1)))) == is_gap


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_purged_job_is_not_hidden_from_the_audit(db):
    cluster = SimpleNamespace(database=db.database, sql=db.sql)
    count_endings(cluster)
    work = db.accept()
    db(lifecycle.cancel, work.job_id)
    db(purging.purge, [work.job_id], JOB_EVENTS_ONLY)
    assert [*violations([], stored_jobs(cluster), [])] == [f"{work.job_id} is no client's job"]


@pytest.mark.parametrize("length", [1, 2_000_000])
def test_the_database_counts_each_result_that_is_written(db, length):
    cluster = SimpleNamespace(database=db.database, sql=db.sql)
    count_endings(cluster)
    db.complete(completed("a" * length))
    assert [job.endings for job in stored_jobs(cluster)] == [1]
    db.sql("UPDATE job_contents SET outcome = outcome RETURNING 1")
    assert [job.endings for job in stored_jobs(cluster)] == [2]

"""The SQL views, on both databases."""

import random
from datetime import UTC, datetime

import pytest

from radixq_shared.jobs import (
    CANCELLED,
    ChatPrompt,
    Choice,
    ImageRef,
    JobRequest,
    Message,
    Outcome,
    Sampling,
    Status,
    TextPrompt,
    TokenPrompt,
    ToolCall,
)
from radixq_shared.store import workers
from radixq_shared.store.jobs import attempts, lifecycle, purging, records, recovery
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_shared.store.workers import WorkerState
from tests.support.stores import DONE

STOP = Choice('"finish_reason":"length" "tool_calls":[{', [], None, "stop")
CALL = Choice("", [], None, "stop", tool_calls=[ToolCall("1", "ring", "{}")])
CUT = Choice("", [], None, "length")


def test_conversations_are_plain_text(db):
    call = ToolCall("1", "weather", '{"city": "Köln"}')
    messages = [
        Message("system", ['Say "hi"\\\nthen\0stop']),
        Message("user", [ImageRef("ab"), "😀 What is this?"]),
        Message("assistant", [], tool_calls=[call]),
    ]
    request = JobRequest([ChatPrompt(messages), TokenPrompt([1]), TextPrompt("Once")], Sampling())
    answers = [Choice("A\0cat", [], None, "stop"), Choice("", [], None, "stop", tool_calls=[call])]
    claim = db(lifecycle.claim, db.accept(request=request, key_name="k"), "w")
    prompt = (
        'system: Say "hi"\\\nthen\ufffdstop\nuser: [image] 😀 What is this?\n'
        'assistant: weather({"city": "Köln"})\n\nOnce'
    )
    query = (
        "SELECT id, model, key_name, prompt, answer FROM conversations WHERE prompt LIKE '%stop%'"
    )
    assert db.sql(query) == [(claim.job_id, "m", "k", prompt, None)]
    db(lifecycle.finish, claim, Outcome(Status.COMPLETED, answers))
    assert db.sql(query)[0].answer == 'A\ufffdcat\n\nweather({"city": "Köln"})'


def test_conversations_leave_out_what_is_not_stored(db):
    kept, deleted, _ = db.complete(), db.complete(), db.complete(keep_content=False)
    db(purging.purge, [deleted.job_id], JOB_EVENTS_ONLY)
    assert db.sql("SELECT id FROM conversations") == [(kept.job_id,)]
    copies = "SELECT job_id FROM job_contents WHERE prompt IS NOT NULL OR answer IS NOT NULL"
    assert db.sql(copies) == [(kept.job_id,)]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [([STOP, CALL, CUT], "length"), ([STOP, CALL], "tool_calls"), ([STOP], "stop")],
    ids=["length", "tool_calls", "stop"],
)
def test_one_finish_reason_stands_for_all_choices(db, choices, expected):
    outcome = Outcome(Status.COMPLETED, choices)
    purged, older = db.complete(outcome), db.complete(outcome)
    cancelled = db.complete(Outcome(Status.CANCELLED, choices, error=CANCELLED))
    db(purging.purge, [purged.job_id], JOB_EVENTS_ONLY)
    db.change(older, finish_reason=None)  # as an older worker leaves it
    reasons = [db.row(work).finish_reason for work in (purged, older, cancelled, db.accept())]
    assert reasons == [expected, expected, None, None]


def test_metadata_is_json_whatever_it_holds(db):
    metadata = {"nul": "a\0b", "lookalike": "\\u0000 \\\0", "plain": 'Köln "😀"'}
    work, _ = db.complete(metadata=metadata), db.complete()
    query = "SELECT id, metadata ->> 'nul', metadata ->> 'lookalike' FROM request_log"
    found = db.sql(f"{query} WHERE metadata ->> 'plain' = :plain", plain=metadata["plain"])
    assert found == [(work.job_id, "a\ufffdb", "\\u0000 \\\ufffd")]


def test_the_clients_names_are_cut_to_fit_an_index_and_go_with_the_content(db):
    huge = "\0" + "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9FFF), k=50_000)))
    names = {"end_user": huge, "client_request_id": huge, "metadata": {"a": "b"}}
    kept = db.complete(request_id="req_1", **names)
    unstored = db.complete(request_id="req_2", keep_content=False, **names)
    row = db.row(kept)
    assert row.end_user == row.client_request_id == f"\ufffd{huge[1:341]}"
    db(purging.purge, [kept.job_id], JOB_EVENTS_ONLY)
    assert db.row(unstored).request_id == "req_2"
    rows = db.sql("SELECT request_id, end_user, client_request_id, metadata FROM request_log")
    assert sorted(rows) == [("req_1", None, None, None), ("req_2", None, None, None)]
    assert db.sql("SELECT max(end_user), max(client_request_id) FROM job_contents") == [
        (None, None)
    ]


def test_usage_is_by_day_model_and_key(db):
    before = datetime.now(UTC).date().isoformat()
    old, purged = db.complete(key_name="a"), db.complete(key_name="a")
    db.complete(key_name="a", keep_content=False)
    db.complete(key_name="a", model="n")
    db(lifecycle.cancel, db.accept(key_name="b").job_id)
    db.accept(key_name="not ended")
    db(purging.purge, [purged.job_id], JOB_EVENTS_ONLY)
    [(day,)] = db.sql("SELECT max(day) FROM request_log")
    assert before <= str(day) <= datetime.now(UTC).date().isoformat()

    db.sql("UPDATE jobs SET day = '2020-01-02' RETURNING id")
    db.sql(f"UPDATE jobs SET day = '2020-01-01' WHERE id = '{old.job_id}' RETURNING id")
    rows = db.sql("SELECT * FROM usage_daily ORDER BY day, model, key_name")
    assert [(str(day), *rest) for day, *rest in rows] == [
        ("2020-01-01", "m", "a", 1, 10, 4, 2, None, 0),
        ("2020-01-02", "m", "a", 2, 20, 8, 4, None, 0),
        ("2020-01-02", "m", "b", 1, 0, 0, 0, None, 0),
        ("2020-01-02", "n", "a", 1, 10, 4, 2, None, 0),
    ]


def test_a_silent_worker_is_lost(db):
    for name, state, silence in [
        ("a", WorkerState.READY, workers.STALE_SECONDS - 5),
        ("b", WorkerState.READY, workers.STALE_SECONDS + 1),
        ("c", WorkerState.STOPPED, workers.STALE_SECONDS + 1),
    ]:
        db.heartbeat(name, state)
        db.silence(name, silence)
    rows = db.sql("SELECT worker, state, kv_total FROM worker_status ORDER BY worker")
    assert rows == [("a", "ready", 64), ("b", "lost", 64), ("c", "stopped", 64)]


def test_every_attempt_is_on_record_with_its_worker_and_its_end(db):
    work = db.accept()
    assert db.sql("SELECT * FROM attempt_log") == []
    _, work = db(lifecycle.release, db(lifecycle.claim, work, "drained"), False)
    first = db(lifecycle.claim, work, "crashing")
    second = db(lifecycle.retry_after_crash, first)
    assert db(lifecycle.release, first, False) is None
    _, work = db(lifecycle.release, second, True)
    rival = db(lifecycle.claim, work, "cut off").attempt
    db(lifecycle.claim, work, "killed", "", rival)
    assert db(lifecycle.claim, work, "late", "", rival) is None
    [(_, work)] = db(recovery.redispatch_stranded, -1, [])
    db(lifecycle.claim, work, "restarted")
    [(_, work)] = db(recovery.restart_alone)
    db(lifecycle.finish, db(lifecycle.claim, work, "unlucky"), Outcome(Status.FAILED))
    assert db(records.retry, work.job_id, JOB_EVENTS_ONLY)
    [(_, work)] = db(recovery.restart_alone)
    last = db(lifecycle.claim, work, "last")
    assert not db(records.retry, work.job_id, JOB_EVENTS_ONLY)
    assert db(attempts.read, work.job_id)[-1].ending == "running"
    db(lifecycle.finish, last, DONE)

    rows = db.sql("SELECT * FROM attempt_log ORDER BY attempt")
    expected = [
        (1, "drained", "released"),
        (2, "crashing", "crashed"),
        (3, "crashing", "crashed"),
        (4, "cut off", "lost"),
        (5, "killed", "lost"),
        (6, "restarted", "lost"),
        (7, "unlucky", "failed"),
        (8, "last", "completed"),
    ]
    assert [(row.attempt, row.worker, row.ending) for row in rows] == expected
    found = db(attempts.read, work.job_id)
    assert [(a.number, a.worker, a.ending) for a in found] == expected
    times = [moment for a in found for moment in (a.started_at, a.ended_at)]
    assert times == sorted(times)

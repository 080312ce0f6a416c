"""The console's search, on both databases."""

from datetime import UTC, datetime

import pytest

from radixq_shared.ids import new_id
from radixq_shared.jobs import (
    EXPIRED,
    Choice,
    Failure,
    JobRequest,
    Outcome,
    Sampling,
    Status,
    TextPrompt,
)
from radixq_shared.store.jobs import purging
from radixq_shared.store.reports import search
from radixq_shared.store.reports.search import Criteria, Place
from radixq_shared.store.sql.clock import now
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY


def said(db, prompt, answer="", **changes):
    outcome = Outcome(Status.COMPLETED, [Choice(answer, [], None, "stop")])
    return db.complete(outcome, request=JobRequest([TextPrompt(prompt)], Sampling()), **changes)


def slices(db, limit=100, start=None, **wanted):
    while True:
        hits, start = db(search.find, Criteria(**wanted), start, limit)
        yield hits
        if start is None:
            return


def found(db, **wanted):
    return [hit.id for hits in slices(db, **wanted) for hit in hits]


def ids(*works):
    return [work.job_id for work in works]


def test_text_is_found_as_typed_in_whatever_is_stored(db):
    long = said(db, f"{'a' * 500} 50%_Off {'b' * 500}the end")
    answered = said(db, "50 and off", "It is 50%_off")
    transient = said(db, "50%_off", "50%_off", keep_content=False)
    purged = said(db, "50%_off", "50%_off")
    db(purging.purge, [purged.job_id], JOB_EVENTS_ONLY)

    [[in_answer, in_prompt]] = slices(db, text="50%_OFF")
    assert [in_answer.id, in_prompt.id] == ids(answered, long)
    assert (in_answer.prompt, in_answer.answer) == ("50 and off", "It is 50%_off")
    assert in_prompt.prompt == f"…{'a' * 29} 50%_Off {'b' * 122}"
    assert found(db, text="50%and") == []

    [everything] = slices(db)
    assert [(hit.prompt, hit.answer) for hit in everything[:2]] == [(None, None)] * 2
    assert everything[3].prompt == f"…{'b' * 153}the end"
    assert found(db, text=transient.job_id) == ids(transient)


def test_case_is_ignored_beyond_ascii(db):
    work = said(db, f"{'a' * 500} Überweisung {'b' * 500}", "Привет")
    assert found(db, text="привет") == ids(work)
    [[hit]] = slices(db, text="überWEISUNG")
    assert hit.prompt.startswith(f"…{'a' * 29} Überweisung")


def test_a_request_is_found_by_its_ids_whatever_the_criteria(db):
    request_id = new_id("req_")
    work, _ = db.complete(request_id=request_id), said(db, request_id)
    for text in (work.job_id, request_id):
        assert found(db, text=text, model="other") == ids(work)


def test_the_clients_own_id_comes_first_and_hides_no_text(db):
    named = said(db, "Order 42", client_request_id="42")
    mentions, _ = said(db, "It is 42."), said(db, "Other", client_request_id="421")
    assert found(db, text="42") == ids(named, mentions)
    assert found(db, text="42", model="other") == []


def test_failures_and_end_users_narrow_it(db):
    mistake = db.complete(Outcome(Status.FAILED, error=Failure(400, "bad", "")), end_user="a\0b")
    long_ago, expired = (db.complete(Outcome(Status.EXPIRED, error=EXPIRED)) for _ in range(2))
    db.complete(end_user="a")
    db.change(long_ago, finished_at=datetime(2020, 1, 1, tzinfo=UTC))

    assert found(db, error_code="bad") == found(db, end_user="a\0b") == ids(mistake)
    assert found(db, server_faults=True) == ids(expired, long_ago)
    since = datetime(2021, 1, 1, tzinfo=UTC)
    assert found(db, server_faults=True, ended_since=since) == ids(expired)


def test_a_common_end_user_is_found_slice_by_slice(db, monkeypatch):
    monkeypatch.setattr(search, "FEW", 2)
    works = [db.complete(end_user=name) for name in "abaa"]
    assert sorted(found(db, end_user="a")) == ids(works[0], *works[2:])


def test_each_criterion_narrows_it(db):
    stuck, slow = db.accept(), db.complete(model="other", key_name="k")
    expired = db.complete(Outcome(Status.EXPIRED, error=EXPIRED))
    line = db.complete(batch_id="b")
    db.change(stuck, created_at=now(-2000))
    db.change(slow, created_at=now(-1000), worker="elsewhere")

    assert found(db) == ids(expired, slow, stuck)
    assert found(db, with_batches=True) == ids(line, expired, slow, stuck)
    assert found(db, batch_id="b") == ids(line)
    assert found(db, slower_than=500) == ids(slow, stuck)
    assert found(db, slower_than=1500) == ids(stuck)
    assert found(db, statuses=(Status.QUEUED,)) == ids(stuck)
    for statuses in ((Status.EXPIRED,), search.UNSUCCESSFUL_STATUSES):
        assert found(db, statuses=statuses) == ids(expired)
    for wanted in ({"model": "other"}, {"key_name": "k"}, {"worker": "elsewhere"}):
        assert found(db, **wanted) == ids(slow)
    assert found(db, start=Place(db(search.entry, slow.job_id).created_at)) == ids(stuck)


@pytest.mark.parametrize("limit", [1, 100])
def test_slices_and_pages_neither_skip_nor_repeat_jobs_of_one_moment(db, monkeypatch, limit):
    monkeypatch.setattr(search, "TEXT_SLICE", 3)
    works = [said(db, "straw" if number % 4 == 1 else "needle") for number in range(20)]
    for number, work in enumerate(works):
        db.change(work, created_at=datetime(2020, 1, 1, 0, 0, number // 3, tzinfo=UTC))
    pieces = [*slices(db, limit, text="needle")]
    needles = [work.job_id for number, work in enumerate(works) if number % 4 != 1]
    assert [hit.id for hits in pieces for hit in hits] == needles[::-1]
    assert len(pieces) >= 4

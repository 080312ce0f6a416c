"""The view `batch_results` and the reports on it, through a batch's life, on both databases."""

import pytest

from radixq_gateway.dialects.openai.batches import load
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks import retention
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.settings import RequestLimits, TaskSettings
from radixq_shared.store import schema
from radixq_shared.store.batch import batches
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import purging
from radixq_shared.store.reports import batch_results, search
from radixq_shared.store.reports.batch_results import LineFilter
from radixq_shared.store.sql.clock import now
from tests.support.batches import line
from tests.support.in_process import InProcess

ANSWER = "a\ufffdb"
TOO_LONG = Outcome(Status.FAILED, error=Failure(400, "too_long", "Cut \0 and \\u0000."))
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store) as server:
        yield server


def column(server, names):
    return server.db.sql(f"SELECT {names} FROM batch_results ORDER BY batch_id, line")


async def running_batch(server):
    """Line 2 is refused and line 3 is blank. Line 1 has completed, line 4 failed, line 5 waits."""
    lines = [line("good", "m", user="ann"), line("no\0model", "x"), "", line("long", "m")]
    id = await server.create_batch([*lines, line("last", "m", store=False)])
    await server.advance(id, Stage.RUNNING)
    return id, *server.complete(1), *server.complete(1, TOO_LONG)


async def assert_agrees_with_files(server, batch):
    written = []
    for name in ("output_file_id", "error_file_id"):
        for each in await server.results(batch[name]):
            error = each["error"] or each["response"]["body"].get("error", {})
            number = int(each["id"].rpartition("-")[2])
            written.append((number, error.get("code"), error.get("message", "").split("\0")[0]))
    rows = column(server, "line, error_code, coalesce(error_message, '')")
    assert [(n, code, text.split("\ufffd")[0]) for n, code, text in rows] == sorted(written)


async def test_it_has_each_line_while_the_batch_runs_and_after(server):
    id, good, long = await running_batch(server)
    [(last,)] = server.db.sql("SELECT id FROM request_log WHERE custom_id = 'last'")
    [_, (refusal,), *_] = column(server, "error_message")
    rows = [
        (id, 1, "good", good, "completed", None, ANSWER, None),
        (id, 2, "no\ufffdmodel", None, "failed", "model_not_found", None, refusal),
        (id, 4, "long", long, "failed", "too_long", None, "Cut \ufffd and \\u0000."),
    ]
    assert "'x' does not exist" in refusal
    assert column(server, "*") == [*rows, (id, 5, "last", last, "queued", None, None, None)]

    server.complete(1)
    batch = await server.advance(id)
    assert column(server, "*") == [*rows, (id, 5, None, last, "completed", None, None, None)]
    await assert_agrees_with_files(server, batch)
    request_id = (await server.results(batch["output_file_id"]))[0]["response"]["request_id"]
    query = "SELECT id, custom_id, line, end_user FROM request_log WHERE request_id = :id"
    assert server.db.sql(query, id=request_id) == [(good, "good", 1, "ann")]


async def half_loaded_batch(server, monkeypatch):
    """Line 1 is queued, line 2 was refused, and line 3 has not been read."""
    monkeypatch.setattr(load, "MAX_LINES", 2)
    id = await server.create_batch([line("a", "m"), line("b", "x"), line("c", "m")])
    await server.advance(id, Stage.LOADING)
    await server.task.step(id)
    return id


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
async def test_a_batch_that_is_stopped_accounts_for_every_line(server, monkeypatch, ending):
    id = await half_loaded_batch(server, monkeypatch)
    if ending == "cancelled":
        await server.call("POST", f"/batches/{id}/cancel")
    else:
        server.db(lambda c: c.execute(schema.batches.update().values(expires_at=now(-1))))
    batch = await server.advance(id)
    assert column(server, "custom_id, status, id IS NULL") == [
        ("a", ending, False),
        ("b", "failed", True),
        ("c", ending, True),
    ]
    await assert_agrees_with_files(server, batch)


async def test_a_failed_batch_keeps_its_lines_until_they_are_deleted(server, monkeypatch):
    id = await half_loaded_batch(server, monkeypatch)
    [job_id] = server.complete(1)
    monkeypatch.setattr(load, "rank", None)
    batch = await server.advance(id)
    await server.settle(id)
    assert column(server, "custom_id, status, error_code, answer") == [
        ("a", "completed", None, ANSWER),
        ("b", "failed", "model_not_found", None),
        ("c", "failed", "internal_error", None),
    ]

    await server.call("DELETE", f"/files/{batch['input_file_id']}")
    assert server.db(purging.purge_batches, -1)
    while await retention.remove_some(server.store, None, DIALECTS.end_events) == 0:
        pass
    texts = "custom_id, answer, error_message"
    assert column(server, texts) == [("a", ANSWER, None), *[(None, None, None)] * 2]
    await server.call("DELETE", f"/jobs/{job_id}")
    assert column(server, texts) == [(None, None, None)] * 3


@on_sqlite
async def test_a_file_that_is_refused_has_no_lines(server):
    await server.advance(await server.create_batch([line("a", "m"), "{"]))
    assert column(server, "*") == []


@pytest.mark.parametrize("cause", ["files", "retention"])
async def test_status_outlives_the_text(server, monkeypatch, cause):
    monkeypatch.setattr(purging, "SLICE", 1)
    id, _, long = await running_batch(server)
    await server.call("DELETE", f"/jobs/{long}")
    server.complete(1)
    batch = await server.advance(id)
    assert column(server, "custom_id, error_message")[2] == (None, None)
    lasting = column(server, "batch_id, line, id, status, error_code")

    if cause == "files":
        for name in ("output_file_id", "error_file_id"):
            await server.call("DELETE", f"/files/{batch[name]}")
        await server.settle(id)
    else:
        while await retention.remove_some(server.store, -1, DIALECTS.end_events) == 0:
            pass
    assert column(server, "custom_id, answer, error_message") == [(None, None, None)] * 4
    assert column(server, "batch_id, line, id, status, error_code") == lasting


@pytest.mark.parametrize("loaded_by", ["this release", "an older release"])
async def test_a_line_whose_answer_is_deleted_before_it_is_written_fails(server, loaded_by):
    id, good, long = await running_batch(server)
    if loaded_by == "an older release":
        server.db.sql("DELETE FROM line_results RETURNING number")
    for job_id in (good, long):
        await server.call("DELETE", f"/jobs/{job_id}")
    server.complete(1)
    batch = await server.advance(id)

    assert batch["request_counts"] == {"total": 4, "completed": 1, "failed": 3}
    assert column(server, "status, error_code") == [
        ("failed", "result_purged"),
        ("failed", "model_not_found"),
        ("failed", "too_long"),
        ("completed", None),
    ]
    first, _, third, _ = column(server, "custom_id, answer, error_message")
    assert first == third == (None, None, None)


async def test_lines_that_an_older_release_loaded_are_recorded_as_they_are_written(server):
    id, *_ = await running_batch(server)
    server.complete(1)
    server.db.sql("DELETE FROM line_results RETURNING number")
    await assert_agrees_with_files(server, await server.advance(id))


async def test_a_start_finds_the_lines_whose_files_an_older_release_removed(server):
    gone, kept = [
        await server.advance(await server.create_batch([line(name, "m", n=0)])) for name in "ab"
    ]
    await server.create_batch([line("unfinished", "x")])
    await server.call("DELETE", f"/files/{gone['error_file_id']}")
    server.db.sql("DELETE FROM tasks RETURNING kind")  # as that release does once it has purged

    async with TaskRunner.open(TaskSettings(), RequestLimits(), server.store, DIALECTS):
        assert server.db.sql("SELECT subject FROM tasks WHERE kind = 'batch'") == [(gone["id"],)]
    await server.settle(gone["id"])
    assert column(server, "batch_id, custom_id") == [(gone["id"], None), (kept["id"], "b")]


async def test_the_longest_custom_id_is_found(server):
    longest = "".join(chr(0x4E00 + 7 * n) for n in range(340))
    await server.advance(await server.create_batch([line(longest, "m")]), Stage.RUNNING)
    [found] = server.db(batch_results.with_custom_id, longest, 5)
    assert found.custom_id == longest


async def test_the_reports_give_the_reasons_and_page_both_ways(server):
    id, good, long = await running_batch(server)
    db = server.db

    summary = db(batch_results.summary, id)
    assert (summary.batch, summary.totals.failed) == (db(batches.read, id), 2)
    assert [
        (r.error_code, r.lines, r.first_line, r.error_message[:3]) for r in summary.reasons
    ] == [
        ("model_not_found", 1, 2, "The"),
        ("too_long", 1, 4, "Cut"),
    ]
    assert db(batch_results.summary, good) is None

    def page(limit, after=0, before=None, **wanted):
        found, has_more = db(batch_results.lines, id, LineFilter(**wanted), limit, after, before)
        return [each.line for each in found], has_more

    assert [page(2), page(2, after=2)] == [([1, 2], True), ([4, 5], False)]
    assert [page(2, before=5), page(2, before=2)] == [([2, 4], True), ([1], False)]
    assert page(9, only_unsuccessful=True) == ([2, 4], False)
    assert page(9, error_code="too_long") == page(9, custom_id="long") == ([4], False)
    [first], _ = db(batch_results.lines, id, LineFilter(), 1)
    assert (first.id, first.answer, first.completion_tokens) == (good, ANSWER, 2)

    def found(text):
        return [hit.id for hit in db(search.find, search.Criteria(text=text), None, 9)[0]]

    assert found("long") == [long]
    assert {good, long} < set(found(id))
    later = await server.create_batch([line("no\0model", "x")])
    await server.advance(later)
    refused = db(batch_results.with_custom_id, "no\0model", 9)
    assert [(each.batch_id, each.line) for each in refused] == [(later, 1), (id, 2)]

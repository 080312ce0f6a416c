"""What migration 0011 recovers of requests and batches that were stored without it."""

import json
import shutil
from contextlib import closing

import pytest
from sqlalchemy import inspect, select

import radixq_migrations
from radixq_gateway.dialects.openai.batches import load, write
from radixq_gateway.dialects.openai.batches.lines import answer_line
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks import retention
from radixq_shared.jobs import PURGED, Failure, Outcome, Status
from radixq_shared.store import Database, Store, schema
from radixq_shared.store.batch import files
from radixq_shared.store.batch.batches import Stage
from tests.compatibility.stored import DATABASES, restore
from tests.support.batches import line
from tests.support.in_process import InProcess
from tests.support.stores import Harness

RESULTS = "SELECT * FROM batch_results ORDER BY batch_id, line"
NAMES = "SELECT id, custom_id, line, finish_reason, end_user FROM request_log ORDER BY id"
FAILED = Outcome(Status.FAILED, error=Failure(400, "too_long", "Cut \0 short."))


@pytest.fixture
def old(database_url):
    with closing(Database(database_url)) as database:
        yield Harness(database)


def test_the_first_releases_requests_and_batch_get_the_new_columns(old, database_url):
    folder, kind = DATABASES / "0002", database_url.partition(":")[0]
    answers = json.loads((folder / f"{kind}.json").read_text())["answers"]
    restore(old.database, (folder / f"{kind}.sql").read_text())
    radixq_migrations.upgrade(old.database)

    written = [each[0] for each in answers.values() if "response" in each[0]]
    good, bad = (each["response"] for each in written if "custom_id" in each)
    answer, refusal = good["body"]["choices"][0]["message"]["content"], bad["body"]["error"]
    assert [row[1:] for row in old.sql(RESULTS)] == [
        (1, "good", good["request_id"], "completed", None, answer, None),
        (2, "bad", None, "failed", refusal["code"], None, refusal["message"]),
    ]
    query = "SELECT custom_id, finish_reason FROM request_log WHERE request_id = :id"
    assert old.sql(query, id=good["request_id"]) == [("good", "length")]
    assert len(old.sql("SELECT id FROM request_log WHERE metadata ->> 'topic' = 'shapes'")) == 1
    assert len(old.sql("SELECT id FROM request_log WHERE finish_reason = 'tool_calls'")) == 1


def test_a_deleted_answer_that_the_first_release_counted_stays_completed(old, database_url):
    """That release wrote such a line to the output file, with an error for its body."""
    restore(old.database, (DATABASES / f"0002/{database_url.partition(':')[0]}.sql").read_text())
    [(job_id,)] = old.sql(
        "UPDATE jobs SET content = 'purged', rank = '' WHERE batch_id IS NOT NULL RETURNING id"
    )
    old.sql(
        "UPDATE file_chunks SET data = :data "
        "WHERE file_id IN (SELECT output_file_id FROM batches) RETURNING start",
        data=b"".join(answer_line("line-1", "good", job_id, PURGED)),
    )
    radixq_migrations.upgrade(old.database)
    assert old.sql(RESULTS)[0][1:] == (1, None, job_id, "completed", None, None, None)


async def leave_batches_in_every_state(server, monkeypatch):
    async def start(until=Stage.RUNNING):
        lines = [line("a\0é", "m"), "", line("b", "x"), line("c", "m"), line("d", "m")]
        lines[0] = f"\ufeff{lines[0]}"
        await server.advance(id := await server.create_batch(lines), until)
        return id

    async def run():
        id = await start()
        return id, [*server.complete(1), *server.complete(1, FAILED), *server.complete(1)]

    id, (deleted_job, *_) = await run()
    await server.advance(id)
    await server.call("DELETE", f"/jobs/{deleted_job}")

    id, (deleted_early, *_) = await run()
    await server.call("DELETE", f"/jobs/{deleted_early}")
    await server.advance(id)

    id, _ = await run()
    await server.call("DELETE", f"/files/{(await server.advance(id))['output_file_id']}")

    listed = json.dumps(
        {"custom_id": "its answer is a list", "body": {"model": "m", "text": ["A"]}}
    )
    await server.advance(
        id := await server.create_batch([listed], endpoint="/generate"), Stage.RUNNING
    )
    server.complete(1)
    await server.advance(id)

    monkeypatch.setattr(write, "MAX_LINES", 2)
    half_written, _ = await run()
    await server.advance(half_written, Stage.WRITING)
    await server.task.step(half_written)

    monkeypatch.setattr(load, "MAX_LINES", 3)
    cancelled = await start(Stage.LOADING)
    await server.task.step(cancelled)
    await server.call("POST", f"/batches/{cancelled}/cancel")
    await server.advance(cancelled)

    await start()
    server.complete(1)
    await server.task.step(await start(Stage.LOADING))


async def leave_requests(server):
    hello = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}
    for path, body in [
        ("/messages", hello | {"metadata": {"user_id": "a\0"}}),
        ("/responses", {"model": "m", "input": "Hi", "user": "b"}),
        ("/responses", {"model": "m", "input": "Hi", "user": "b", "safety_identifier": "c"}),
        ("/chat/completions", hello | {"metadata": {"user_id": "only a label"}}),
    ]:
        await server.call("POST", path, json=body, headers={"prefer": "respond-async"})


def copy_what_fits(source, target):
    older = inspect(target)
    for table in schema.metadata.sorted_tables:
        if older.has_table(table.name) and table.name not in ("fleet", "tenants"):
            columns = [table.c[column["name"]] for column in older.get_columns(table.name)]
            if rows := source.execute(select(*columns)).mappings().all():
                target.execute(table.insert(), rows)


async def test_it_gives_the_views_that_this_release_would_have(
    old, migrated_file, tmp_path, monkeypatch
):
    """This release writes a history, which is then copied without what 0011 added."""
    monkeypatch.setattr(files, "CHUNK_BYTES", 100)  # so that lines cross chunks
    shutil.copy(migrated_file, tmp_path / "new.db")
    with closing(Database(f"sqlite:///{tmp_path}/new.db")) as database:
        new = Harness(database)
        with closing(Store(database)) as store:
            async with InProcess.open(new, store) as server:
                await leave_batches_in_every_state(server, monkeypatch)
                await leave_requests(server)
        radixq_migrations.upgrade(old.database, revision="0010")
        new(lambda source: old(lambda target: copy_what_fits(source, target)))
        results, names = new.sql(RESULTS), new.sql(NAMES)
    radixq_migrations.upgrade(old.database)

    assert len(results) == 6 * 4 + 1 + 3
    assert old.sql(RESULTS) == results
    # A finish reason is read from the answer, which two batches' first jobs have lost.
    deleted = results[0].id, results[4].id
    assert old.sql(NAMES) == [(*row[:3], None, None) if row.id in deleted else row for row in names]
    with closing(Store(old.database)) as store:
        while await retention.remove_some(store, -1, DIALECTS.end_events) == 0:
            pass
    ended = (
        "SELECT custom_id, error_message FROM batch_results JOIN batches ON batches.id = batch_id"
    )
    assert set(old.sql(f"{ended} WHERE ended_at IS NOT NULL")) == {(None, None)}

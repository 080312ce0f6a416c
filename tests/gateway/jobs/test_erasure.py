"""Deleted content leaves the data folder while the server runs. The tests search its bytes."""

import asyncio
import io
import random
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import pytest
from PIL import Image

from radixq_gateway.dialects.openai.batches import task
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.fleet import sweep
from radixq_gateway.tasks import retention
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.jobs import DEFAULT_TENANT, Choice, Outcome, Status
from radixq_shared.settings import RequestLimits, TaskSettings
from radixq_shared.store.batch import files
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle, purging
from radixq_shared.store.sql import scrubbing
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.batches import CHAT, jsonl, line
from tests.support.in_process import InProcess
from tests.support.stores import new_job

MARKER = "private-marker"
ANSWER = Outcome(Status.COMPLETED, [Choice(MARKER, [5], None, "stop")])


@pytest.fixture
def database_url(tmp_path, monkeypatch):
    monkeypatch.setattr(scrubbing, "EVERY_SECONDS", 0.1)
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store) as server:
        yield server


@pytest.fixture
async def tasks(store, monkeypatch):
    """The background tasks, with no retention period."""
    monkeypatch.setattr(task, "READING_SECONDS", 0)
    monkeypatch.setattr(retention, "IDLE_SECONDS", 0.1)
    async with TaskRunner.open(TaskSettings(), RequestLimits(), store, DIALECTS) as runner:
        yield lambda: runner.handing_out(runner.run)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


class Folder:
    def __init__(self, path):
        self.path = path

    def has_marker(self):
        """In another process, since closing a database's file would drop this one's locks on it."""
        search = subprocess.run(["grep", "-rqaF", MARKER, self.path])
        assert search.returncode in (0, 1)
        return search.returncode == 0

    async def loses_marker(self):
        deadline = time.monotonic() + 20
        while await asyncio.to_thread(self.has_marker):
            assert time.monotonic() < deadline, "the content is still on the disk"
            await asyncio.sleep(0.1)


def photo():
    """A 7 MB picture, with the marker all through its bytes."""
    pixels = b"".join(MARKER.encode() + random.randbytes(986) for _ in range(7_500))
    file = io.BytesIO()
    Image.frombytes("L", (2_500, 3_000), pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


@contextmanager
def overlapping_readers(path):
    """Some read is open at every moment."""
    stop = threading.Event()

    def read():
        with closing(sqlite3.connect(path)) as connection:
            while not stop.is_set():
                connection.execute("BEGIN").execute("SELECT count(*) FROM jobs").fetchall()
                time.sleep(random.uniform(0.1, 0.2))
                connection.rollback()

    threads = [threading.Thread(target=read) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


async def test_a_photo_leaves_under_other_traffic_and_open_reads(db, store, folder):
    async def traffic():
        while True:
            await store.write(lifecycle.accept, new_job())
            await asyncio.sleep(0.005)

    others = asyncio.create_task(traffic())
    with overlapping_readers(folder.path / "radixq.db"):
        work = db.complete(ANSWER, images={"a": photo()}, keep_content=False)
        assert folder.has_marker()
        await store.write(purging.purge, [work.job_id], JOB_EVENTS_ONLY)
        await folder.loses_marker()
    assert not others.done()
    others.cancel()


async def test_a_long_read_only_delays_it_and_is_reported(db, store, folder, monkeypatch, caplog):
    monkeypatch.setattr(scrubbing, "WARN_AFTER_SECONDS", 0.3)
    work = db.complete(ANSWER)
    with closing(sqlite3.connect(folder.path / "radixq.db")) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM jobs").fetchall()
        await store.write(purging.purge, [work.job_id], JOB_EVENTS_ONLY)
        async with asyncio.timeout(20):
            while "a long read" not in caplog.text:
                await store.write(lifecycle.accept, new_job())
                await asyncio.sleep(0.05)
        assert folder.has_marker()
    await folder.loses_marker()


async def test_a_conversation_leaves_with_its_last_response(server, folder):
    ids = [None]
    for text in (MARKER, "And?", "And then?"):
        body = {"model": "m", "input": text, "previous_response_id": ids[-1], "background": True}
        await server.call("POST", "/responses", json=body)
        ids += server.complete(1)
    for id in ids[1:]:
        assert folder.has_marker()
        await server.call("DELETE", f"/responses/{id}")
    await folder.loses_marker()


@pytest.mark.parametrize("store_it", [True, False])
async def test_the_clients_names_leave_with_their_request(server, folder, store_it):
    body = {"model": "m", "input": "Hi", "user": MARKER, "metadata": {"a": MARKER}}
    options = {"json": body | {"store": store_it}, "headers": {"x-client-request-id": MARKER}}
    answer = await server.answered(server.call("POST", "/responses", **options))
    if store_it:
        assert folder.has_marker()
        await server.call("DELETE", f"/responses/{answer['id']}")
    await folder.loses_marker()


async def ended_batch(server):
    """It has the marker in every place that a batch can keep content."""
    answered = line(f"{MARKER}-1", "m", MARKER * 50, user=MARKER, metadata={MARKER: MARKER})
    lines = [answered, line(f"{MARKER}-2", MARKER)]
    file_id = await server.upload(jsonl(lines), name=MARKER)
    wanted = {"input_file_id": file_id, "endpoint": CHAT, "metadata": {"address": MARKER}}
    created = await server.call("POST", "/batches", json=wanted, headers={"idempotency-key": "k"})
    await server.advance(created["id"], Stage.RUNNING)
    server.complete(1, ANSWER)
    return await server.advance(created["id"])


async def test_a_batch_leaves_with_retention(server, folder):
    ended = await ended_batch(server)
    await retention.remove_some(server.store, days=1, events=DIALECTS.end_events)
    assert await server.call("GET", f"/batches/{ended['id']}") == ended
    while await retention.remove_some(server.store, days=-1, events=DIALECTS.end_events) == 0:
        pass
    await folder.loses_marker()
    assert await server.call("GET", f"/batches/{ended['id']}") == ended | {"metadata": {}}
    assert server.db.sql("SELECT rank FROM jobs") == [("",)]  # it was made of the prompt's hashes


async def test_a_batch_leaves_with_its_last_file(server, folder, tasks):
    ended = await ended_batch(server)
    for name in ("output_file_id", "error_file_id"):
        await server.call("DELETE", f"/files/{ended[name]}")
    await server.settle(ended["id"])
    assert await server.call("GET", f"/batches/{ended['id']}") == ended
    server.db(lambda connection: connection.exec_driver_sql("DELETE FROM tasks WHERE subject > ''"))
    async with tasks():
        await server.call("DELETE", f"/files/{ended['input_file_id']}")
        await folder.loses_marker()


async def test_a_batchs_lines_leave_with_its_results(server, folder):
    ended = await ended_batch(server)
    server.db.sql("UPDATE batches SET metadata = '{}' RETURNING id")
    for name in ("input_file_id", "output_file_id", "error_file_id"):
        await server.call("DELETE", f"/files/{ended[name]}")
    await server.settle(ended["id"])
    assert server.db.sql("SELECT purged_at FROM batches") == [(None,)]
    await folder.loses_marker()


async def test_a_refused_file_leaves_nothing_in_its_batchs_errors(server, folder):
    repeated = line(MARKER, "m")
    wrong = [MARKER, f'"{MARKER}"', line("a", "m", url=MARKER), repeated, repeated]
    failed = await server.advance(await server.create_batch(wrong))
    assert [error["line"] for error in failed["errors"]["data"]] == [1, 2, 3, 5]
    await server.call("DELETE", f"/files/{failed['input_file_id']}")
    await folder.loses_marker()


async def test_a_deleted_input_leaves_once_its_batch_has_read_it(server, folder, tasks):
    padded = line("a", "m", prompt_cache_key=MARKER)
    file_id = await server.upload(jsonl([padded]), name=MARKER)
    created = await server.call(
        "POST", "/batches", json={"input_file_id": file_id, "endpoint": CHAT}
    )
    await server.call("DELETE", f"/files/{file_id}")
    assert MARKER not in str(server.db.sql("SELECT filename FROM files"))
    async with tasks():
        await folder.loses_marker()
    assert (await server.advance(created["id"], Stage.RUNNING))["status"] == "in_progress"
    server.complete(1)
    assert (await server.advance(created["id"]))["request_counts"]["completed"] == 1


async def test_expired_files_and_broken_uploads_leave_without_the_tasks(
    server, folder, monkeypatch
):
    monkeypatch.setattr(files, "UNFINISHED_SECONDS", 1)
    await server.upload(MARKER.encode(), **{"expires_after[seconds]": "1"})
    server.db(files.begin, "file-broken", DEFAULT_TENANT, MARKER, "batch")
    server.db(files.append, "file-broken", MARKER.encode())
    assert folder.has_marker()
    await folder.loses_marker()


def test_the_pauses_on_the_way_add_up_to_less_than_a_minute():
    longest = max(files.UNFINISHED_SECONDS, task.READING_SECONDS, sweep.DELIVERY_GRACE_SECONDS)
    polling = retention.IDLE_SECONDS + task.IDLE_SECONDS + sweep.SWEEP_SECONDS
    assert longest + polling + 4 * scrubbing.EVERY_SECONDS < 60

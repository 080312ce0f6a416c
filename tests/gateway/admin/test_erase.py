"""Erasing teams and end users. The tests search every column of every table for their text."""

import asyncio
import base64
import io
import json
from contextlib import suppress
from functools import partial
from hashlib import sha256

import pytest
from PIL import Image, PngImagePlugin
from sqlalchemy import inspect, text
from typer.testing import CliRunner

from radixq.main import app
from radixq_gateway.dialects.openai.batches import erase as line_erasure
from radixq_gateway.dialects.openai.batches import write
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.jobs import erasure, feeds
from radixq_shared.deltas import Delta
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Choice, Outcome, Status, Usage
from radixq_shared.store import StoreUnavailable, schema
from radixq_shared.store.audit import Actor
from radixq_shared.store.batch import files
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.erasure import of_end_users, of_jobs, of_teams
from radixq_shared.store.jobs import checkpoints, lifecycle, usage
from tests.support.batches import line
from tests.support.credentials import bearer
from tests.support.in_process import InProcess
from tests.support.teams import refusal

GONE, KEPT = "marker-to-erase", "marker-to-keep"


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    for module in (of_end_users, of_jobs, of_teams, line_erasure):
        monkeypatch.setattr(module, "SLICE", 2)
    monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)  # no worker announces the answers
    monkeypatch.setattr(files, "CHUNK_BYTES", 300)
    monkeypatch.setattr(write, "MAX_LINES", 2)


def places(db, marker):
    """How many rows of each table have the text."""

    def search(connection):
        for table in inspect(connection).get_table_names():
            if table == "file_chunks":  # the text may lie across two
                rows = connection.execute(schema.file_chunks.select().order_by("file_id", "start"))
                yield table, b"".join(row.data for row in rows).count(marker.encode())
            else:
                rows = connection.execute(text(f"SELECT * FROM {table}"))
                yield table, sum(marker in str(tuple(row)) for row in rows)

    return {table: count for table, count in db(lambda sql: list(search(sql))) if count}


class Client:
    """It puts its marker in all that it stores."""

    def __init__(self, company, key, marker):
        self.company, self.key, self.marker = company, key, marker
        server = company.server
        self.worker = InProcess(company.db, server.gateway, server.http, DIALECTS)
        self.answer = Outcome(Status.COMPLETED, [Choice(marker, [5], None, "stop")], Usage(9, 2, 1))

    async def post(self, path, **body):
        return (await self.company.post(f"/v1{path}", self.key, **body)).raise_for_status().json()

    async def respond(self, **body):
        body = {"model": "m", "input": self.marker, "metadata": {"a": self.marker}} | body
        return (await self.worker.answered(self.post("/responses", **body), self.answer))["id"]

    async def submit(self, **body):
        body = {"model": "m", "input": self.marker, "background": True} | body
        return (await self.post("/responses", **body))["id"]

    def line(self, number, model="m", **options):
        return line(f"{self.marker}-{number}", model, self.marker, **options)

    async def batch(self, lines, until):
        batch_id = (await self.company.start_batch(self.key, lines)).json()["id"]
        self.worker.http.headers.update(bearer(self.key))
        if until == Stage.CHECKING:
            return batch_id
        await self.worker.advance(batch_id, Stage.RUNNING)
        if until != Stage.RUNNING:
            self.worker.complete(len(lines), self.answer)
            await self.worker.advance(batch_id, until)
            await self.worker.task.step(batch_id)
        return batch_id

    def photo(self):
        file, notes = io.BytesIO(), PngImagePlugin.PngInfo()
        notes.add_text("note", self.marker)
        Image.new("RGB", (32, 32)).save(file, "PNG", pnginfo=notes)
        url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        return [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]

    async def store_what_ends(self):
        marker, events = self.marker, ["response.completed", "batch.completed", "job.cancelled"]
        hook = {"name": marker, "url": f"http://127.0.0.1/{marker}", "event_types": events}
        await self.post("/webhook_endpoints", **hook)  # no task runs to call it
        first = await self.respond(input=self.photo(), user=marker)
        await self.respond(previous_response_id=await self.respond(previous_response_id=first))
        items = [{"role": "user", "content": marker}]
        for turns in (0, 2):
            made = await self.post("/conversations", items=items, metadata={"a": marker})
            for _ in range(turns):
                await self.respond(conversation=made["id"])
        form = {"files": {"file": (marker, marker.encode())}, "data": {"purpose": "user_data"}}
        await self.worker.http.post("/v1/files", headers=bearer(self.key), **form)
        lines = [self.line(1), self.line(2, model=marker), self.line(3, store=False), self.line(4)]
        for stage in (Stage.ENDED, Stage.WRITING):
            await self.batch(lines, stage)
        await self.batch([json.dumps({"custom_id": "a", "body": {}, "url": marker})], Stage.RUNNING)


@pytest.fixture
async def legal(company):
    company.db.heartbeat("w", accepts_images=True, context_length=4096)
    await company.server.gateway.fleet.refresh()
    return Client(company, await company.team("legal"), GONE)


@pytest.fixture
async def sales(company):
    return Client(company, await company.team("sales"), KEPT)


async def test_a_team_loses_all_its_content_and_keeps_its_usage(company, db, legal, sales):
    for client in (legal, sales):
        await client.store_what_ends()
    running = await legal.submit(stream=False)
    [claim] = legal.worker.claim(1)
    db(checkpoints.write, running, 1, 0, [Delta(0, 0, [5], GONE)])
    unfinished = [running, await legal.submit(), await legal.submit()]
    batches = [
        await legal.batch([legal.line(n) for n in range(5)], stage)
        for stage in (Stage.RUNNING, Stage.CHECKING)
    ]
    others_job = await sales.submit()
    totals = "SELECT key_name, sum(prompt_tokens) FROM request_log GROUP BY 1 ORDER BY 1"
    kept, used = places(db, KEPT), db.sql(totals)
    assert places(db, GONE).keys() >= {
        *("job_contents", "turns", "images", "checkpoints", "webhook_endpoints"),
        *("files", "file_chunks", "batch_lines", "line_results"),
        *("stored_conversations", "conversation_items", "pending_turns"),
    }

    erased = await company.admin("/erase", team="legal")
    assert (erased["batches"], erased["conversations"], erased["webhook_endpoints"]) == (5, 2, 1)
    assert places(db, GONE) == {}
    assert (places(db, KEPT), db.sql(totals)) == (kept, used)
    assert len(db.sql("SELECT * FROM webhook_deliveries")) == 1  # of the other team's batch
    for id in unfinished:
        assert (await company.get(f"/v1/jobs/{id}"))["status"] == "cancelled"
    for id in batches:
        await company.step(id)
        assert (await company.get(f"/v1/batches/{id}"))["status"] == "cancelled"
    assert (await company.get(f"/v1/jobs/{others_job}"))["status"] == "queued"

    # The worker of the running job can add its usage, but no text.
    assert not db(lifecycle.finish, claim, legal.answer)
    db(checkpoints.write, running, 1, 1, [Delta(0, 1, [5], GONE)])
    db(usage.record, running, Usage(7, 0, 3))
    assert db.sql("SELECT completion_tokens FROM request_log WHERE id = :id", id=running) == [(3,)]
    assert places(db, GONE) == {}

    assert set((await company.admin("/erase", team="legal")).values()) == {0}
    entries = db.sql("SELECT actor, subject FROM audit_log WHERE action = 'team.erase'")
    assert entries == [("root", "legal")] * 2


async def test_a_client_that_waits_for_an_erased_job_is_told(company, db, legal):
    waiting = asyncio.create_task(company.post("/v1/responses", legal.key, model="m", input=GONE))
    while not db.sql("SELECT id FROM jobs"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    await company.admin("/erase", team="legal")
    assert refusal(await waiting)[1] in ("result_purged", "cancelled")


async def test_an_end_user_loses_their_requests_and_whatever_quotes_them(company, db, legal, sales):
    colleague, user = Client(company, legal.key, KEPT), f"{GONE}@example.com"
    before = await colleague.respond()
    theirs = await legal.respond(input=legal.photo(), user=user, previous_response_id=before)
    for _ in range(3):
        theirs = await legal.respond(previous_response_id=theirs)
    conversation = (await legal.post("/conversations"))["id"]
    await legal.respond(conversation=conversation, safety_identifier=user)
    await legal.respond(previous_response_id=await legal.respond(conversation=conversation))
    namesake = await sales.respond(user=user)
    await legal.submit(user=user)

    erased = await company.admin("/erase", team="legal", end_user=user)
    assert (erased["requests"], erased["conversations"]) == (8, 1)
    assert {id for [id] in db.sql("SELECT job_id FROM job_contents")} == {before, namesake}
    assert (await company.admin("/erase", end_user=user))["requests"] == 1
    assert places(db, GONE) == {}
    subjects = db.sql("SELECT DISTINCT subject FROM audit_log WHERE action = 'end_user.erase'")
    assert subjects == [(sha256(user.encode()).hexdigest(),)]


def mixed_lines(theirs, others):
    own = {"user": GONE}
    return [
        "\ufeff" + theirs.line(1, **own),
        others.line(2),
        "",
        theirs.line(4, store=False, **own),
        theirs.line(5, model=GONE, **own),  # it is refused
        others.line(6, user="someone else"),
    ]


@pytest.mark.parametrize("stage", [Stage.RUNNING, Stage.ENDED])
async def test_a_shared_batch_loses_only_the_end_users_lines(company, db, legal, stage):
    colleague = Client(company, legal.key, KEPT)
    lines = mixed_lines(legal, colleague)
    batch_id = await colleague.batch(lines, stage)
    await legal.worker.upload(lines[0].encode())  # a file with no batch, and no last line feed

    await company.admin("/erase", end_user=GONE)
    assert places(db, GONE) == {}
    colleague.worker.complete(9, colleague.answer)
    batch = await legal.worker.advance(batch_id)
    assert places(db, GONE) == {}

    outputs = [await legal.worker.results(batch[f"{use}_file_id"]) for use in ("output", "error")]
    results = {each["custom_id"]: json.dumps(each) for file in outputs for each in file}
    assert results.keys() == {f"{KEPT}-2", f"{KEPT}-6", "(erased 1)", "(erased 4)", "(erased 5)"}
    for name, result in results.items():
        assert (f'"content": "{KEPT}"' if KEPT in name else "result_purged") in result
    content = await company.server.get(f"/v1/files/{batch['input_file_id']}/content", legal.key)
    assert list(filter(str.strip, content.text.split("\n"))) == [lines[1], lines[5]]


async def test_an_end_users_results_are_erased_although_the_input_is_gone(company, db, legal):
    batch_id = await legal.batch([legal.line(1, user=GONE)], Stage.ENDED)
    file_id = (await company.get(f"/v1/batches/{batch_id}"))["input_file_id"]
    await legal.worker.call("DELETE", f"/files/{file_id}")
    assert (await company.admin("/erase", end_user=GONE))["files"] == 1
    assert places(db, GONE) == {}


async def test_a_response_that_continues_an_end_users_batch_line_is_erased(company, db, legal):
    lines = [line("a", "m", url="/v1/responses", input=GONE, user=GONE)]
    legal.worker.http.headers.update(bearer(legal.key))
    await legal.worker.advance(
        await legal.worker.create_batch(lines, endpoint="/v1/responses"), Stage.RUNNING
    )
    [first] = legal.worker.complete(1, legal.answer)
    await legal.respond(previous_response_id=first)
    assert (await company.admin("/erase", end_user=GONE))["requests"] == 2
    assert places(db, GONE) == {}


async def test_an_end_users_line_in_anthropics_dialect_leaves_the_input(company, db, legal):
    def message(marker):
        messages = [{"role": "user", "content": marker}]
        body = {"messages": messages, "max_tokens": 4, "metadata": {"user_id": marker}}
        return json.dumps({"custom_id": marker, "body": {"model": "m", **body}})

    legal.worker.http.headers.update(bearer(legal.key))
    lines = [message(GONE), message(KEPT)]
    batch_id = await legal.worker.create_batch(lines, endpoint="/v1/messages")
    await legal.worker.advance(batch_id, Stage.RUNNING)
    kept = places(db, KEPT)
    assert (await company.admin("/erase", end_user=GONE))["requests"] == 1
    assert (places(db, GONE), places(db, KEPT)) == ({}, kept)


async def test_an_erasure_says_so_if_a_batch_holds_it_up(company, db, legal, monkeypatch):
    monkeypatch.setattr(line_erasure, "PATIENCE_SECONDS", 0)
    batch_id = await legal.batch([legal.line(1, user=GONE)], Stage.CHECKING)
    assert refusal(await company.post("/admin/erase", end_user=GONE)) == (409, "batch_stalled")
    await company.step(batch_id)
    await company.admin("/erase", end_user=GONE)
    assert places(db, GONE) == {}


@pytest.mark.parametrize("whose", [("legal", None), (None, GONE)])
async def test_an_erasure_that_is_cut_short_finds_the_rest_next_time(db, store, legal, whose):
    await legal.respond(previous_response_id=await legal.respond(user=GONE))
    await legal.batch(mixed_lines(legal, legal)[3:5], Stage.ENDED)

    class Failing:
        read = store.read

        def __init__(self, writes):
            self.writes = writes

        async def write(self, *call):
            if (left := self.writes) == 0:
                raise StoreUnavailable
            self.writes = left - 1
            return await store.write(*call)

    for writes in range(100):
        with suppress(StoreUnavailable):
            await erasure.erase(Failing(writes), DIALECTS, Actor("a", "cli"), *whose)
            break
    assert 3 < writes < 99
    assert places(db, GONE) == {}


async def test_only_an_admin_erases_and_must_say_whose_content(company, db, legal):
    await legal.respond()
    assert (await company.post("/admin/erase", legal.key, team="legal")).status_code == 403
    assert refusal(await company.post("/admin/erase", team="lega")) == (404, "not_found")
    for body in ({}, {"team": "legal", "end_user": ""}, {"team": "legal", "user": "u"}):
        assert (await company.post("/admin/erase", **body)).status_code == 400

    async def radixq(*flags):  # the command has an event loop of its own
        arguments = ["erase", *flags, "--database", company.server.database_url]
        run = partial(CliRunner().invoke, app, arguments, catch_exceptions=False)
        return (await asyncio.to_thread(run)).stdout

    with pytest.raises(CommandError, match="Add --yes"):
        await radixq("--team", "legal")
    assert await radixq("--end-user", "nul \0", "--yes") == "There was nothing to erase.\n"
    assert places(db, GONE)
    assert await radixq("--team", "legal", "--yes") == "Erased requests: 1.\n"
    assert places(db, GONE) == {}

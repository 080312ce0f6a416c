"""A key's limit on what it stores."""

import asyncio
import json
from functools import partial

import pytest
from msgspec import structs
from sqlalchemy import event

from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.jobs import storage_limits
from radixq_gateway.tasks import retention
from radixq_shared.deltas import Delta
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Choice
from radixq_shared.store.jobs import checkpoints, lifecycle
from radixq_shared.store.reports import read_only
from radixq_shared.store.tenants import keys
from tests.support.batches import CHAT, line
from tests.support.chats import data_url, picture
from tests.support.credentials import bearer
from tests.support.in_process import InProcess
from tests.support.local_gateways import LocalGateway
from tests.support.servers import eventually
from tests.support.stores import DONE, REQUEST

LIMIT = 50_000
REFUSED = (403, "storage_limit_exceeded")
DETACHED = {"prefer": "respond-async"}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
async def server(db, store, database_url, monkeypatch):
    """Its client has the key `ann`, which has the limit. `bob` has none."""
    monkeypatch.setattr(storage_limits, "WAIT_SECONDS", 120)  # no request goes by an old figure
    async with InProcess.open(db, store) as server:
        db.heartbeat("w", accepts_images=True)
        await server.gateway.fleet.refresh()
        commands = LocalGateway(server.gateway, server.http, database_url)
        server.keys = partial(commands.radixq, "keys")
        server.bob = bearer(await commands.secret_from("keys", "create", "bob"))
        ann = await commands.secret_from("keys", "create", "ann", "--max-stored-bytes", "50kB")
        server.http.headers.update(bearer(ann))
        yield server


def stored(server, name="ann"):
    _, rows = read_only.query(server.db.database, "SELECT key_name, stored_bytes FROM key_storage")
    return dict(rows)[name]


def respond(server, input="Hi", headers=None, **fields):
    body = {"model": "m", "input": input, **fields}
    return server.http.post("/v1/responses", json=body, headers=headers)


def upload(server, size, **options):
    return server.http.post("/v1/files", files={"file": bytes(size)}, **options)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


async def test_past_the_limit_only_plain_calls_go_on(server):
    conversation = (await server.call("POST", "/conversations", json={}))["id"]
    file_id = await server.upload(b"{}")
    last = await server.answered(respond(server, "x" * LIMIT))  # which takes it past
    assert last.json()["store"]
    assert "x-radixq-not-stored" not in last.headers
    before, post = stored(server), server.http.post

    items = {"items": [{"role": "user", "content": "Hi"}]}
    for request in (
        partial(upload, server, 1),
        partial(respond, server, headers=DETACHED),
        partial(respond, server, background=True),
        partial(respond, server, conversation=conversation, store=False),
        partial(post, "/v1/batches", json={"input_file_id": file_id, "endpoint": CHAT}),
        partial(post, "/v1/conversations", json={}),
        partial(post, f"/v1/conversations/{conversation}/items", json=items),
    ):
        assert refusal(await request()) == REFUSED

    plain = await server.answered(respond(server))
    assert (plain.json()["status"], plain.json()["store"]) == ("completed", False)
    assert plain.headers["x-radixq-not-stored"] == "storage_limit_exceeded"
    content = f"SELECT 1 FROM job_contents WHERE job_id = '{plain.json()['id']}'"
    await asyncio.to_thread(eventually, lambda: not server.db.sql(content))
    assert stored(server) == before
    (await upload(server, 2 * LIMIT, headers=server.bob)).raise_for_status()

    await server.call("DELETE", f"/responses/{last.json()['id']}")
    (await respond(server, background=True)).raise_for_status()


@on_sqlite
async def test_uploads_must_fit_even_if_they_arrive_together(server, monkeypatch):
    monkeypatch.setattr(storage_limits, "MEASURE_SECONDS", 1000)  # or an upload may count twice
    assert refusal(await upload(server, LIMIT + 1)) == REFUSED
    responses = await asyncio.gather(*(upload(server, LIMIT // 2) for _ in range(6)))
    assert sorted(response.status_code for response in responses) == [200] * 2 + [403] * 4
    assert stored(server) == LIMIT
    while await retention.remove_some(server.store, -1, DIALECTS.end_events) == 0:
        pass
    (await upload(server, LIMIT)).raise_for_status()


@on_sqlite
async def test_jobs_count_before_they_are_measured(server, monkeypatch):
    monkeypatch.setattr(storage_limits, "MEASURE_SECONDS", 1000)
    requests = (respond(server, "x" * (LIMIT // 2), background=True) for _ in range(6))
    assert [response.status_code for response in await asyncio.gather(*requests)].count(200) == 2


@on_sqlite
async def test_a_repeat_gets_its_job_although_that_has_reached_the_limit(server):
    request = partial(respond, server, "x" * LIMIT, DETACHED | {"idempotency-key": "a"})
    assert (await request()).json()["id"] == (await request()).json()["id"]


async def test_each_kind_of_content_counts_until_it_is_deleted(server):
    await server.keys("limit", "ann", "--max-stored-bytes", "1GB")
    image, text = picture("receipt"), "字" * 10_000  # of 30,000 bytes
    url = data_url(image)
    image_bytes = len(url.partition(",")[2]) * 3 // 4
    photo = [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
    slack, total = 3000, 0

    def assert_changed_by(amount):
        nonlocal total
        before, total = total, stored(server)
        assert abs(total - before - amount) < slack

    async def answer(*arguments, **fields):
        return (await server.answered(respond(server, *arguments, **fields))).json()["id"]

    assert image_bytes > slack
    ids = [await answer(photo)]
    assert_changed_by(image_bytes)
    ids.append(await answer(photo))  # the image is stored once
    assert_changed_by(0)
    ids.append(await answer(text, previous_response_id=ids[0]))
    assert_changed_by(30_000)
    ids.append(await answer(previous_response_id=ids[2]))  # which copies the text to a turn
    assert_changed_by(30_000)
    measured = stored(server)
    for statement in ("UPDATE jobs SET request_bytes = NULL", "UPDATE turns SET size = NULL"):
        server.db(lambda connection, sql=statement: connection.exec_driver_sql(sql))
    assert stored(server) == measured  # as older releases write them
    for id in ids[:3]:
        await server.call("DELETE", f"/responses/{id}")
    total = stored(server)
    assert abs(total - image_bytes - 30_000) < slack  # the last one's history

    items = {"items": [{"role": "user", "content": text}]}
    conversation = (await server.call("POST", "/conversations", json=items))["id"]
    assert_changed_by(30_000)
    await server.call("DELETE", f"/conversations/{conversation}")
    await server.call("DELETE", f"/responses/{ids[3]}")
    total = stored(server)
    assert total == 0

    line = {"custom_id": "a", "body": {"model": "m", "messages": items["items"]}}
    file_id = await server.upload(json.dumps(line, ensure_ascii=False).encode())
    assert_changed_by(30_000)
    batch = await server.call("POST", "/batches", json={"input_file_id": file_id, "endpoint": CHAT})
    assert_changed_by(30_000)  # for the jobs that it will have
    await server.settle(batch["id"])
    assert_changed_by(0)
    server.complete(1, structs.replace(DONE, choices=[Choice(text, [5], None, "stop")]))
    assert_changed_by(30_000)
    assert stored(server, "bob") == 0


async def test_the_clients_names_and_refused_lines_count(server):
    async def cost(**fields):
        before = stored(server)
        body = {"model": "m", "prompt": "Hi", **fields}
        await server.call("POST", "/completions", json=body, headers=DETACHED)
        return stored(server) - before

    assert await cost(user="é" * 100) == await cost() + 200
    before = stored(server)
    batch = await server.advance(await server.create_batch([line("é" * 100, "m", top_p=7)]))
    [(message,)] = server.db.sql("SELECT error_message FROM batch_results")
    for name in ("input_file_id", "error_file_id"):
        await server.call("DELETE", f"/files/{batch[name]}")
    assert stored(server) == before + 200 + len(message)
    await server.settle(batch["id"])
    assert stored(server) == before


def test_what_a_cancelled_stream_keeps_counts(db):
    db(keys.create, "ann", False, keys.Quota())
    tenant, request = db(keys.read, "ann").tenant, structs.replace(REQUEST, stream=True)
    work = db.accept(tenant=tenant, request=request, idempotency_key="resumable")
    db(lifecycle.claim, work, "w")
    db(checkpoints.write, work.job_id, 1, 0, [Delta(0, 0, [7], "x" * LIMIT)])
    db(lifecycle.cancel, work.job_id)
    assert db.sql("SELECT stored_bytes FROM key_storage")[0].stored_bytes > LIMIT


@on_sqlite
async def test_a_key_with_no_limit_is_never_measured(server):
    statements = []
    event.listen(
        server.db.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2])
    )
    (await upload(server, 1, headers=server.bob)).raise_for_status()
    (await respond(server, headers=server.bob | DETACHED)).raise_for_status()
    assert not any("key_storage" in statement for statement in statements)
    (await respond(server, headers=DETACHED)).raise_for_status()
    assert any("key_storage" in statement for statement in statements)
    assert not any(each.startswith("SELECT tenants.") for each in statements)  # no row is locked


@on_sqlite
async def test_the_commands_set_show_and_lift_it(server):
    async def listed():
        rows = json.loads((await server.keys("list", "--format", "json")).stdout)
        return [(row["max_stored_bytes"], row["stored_bytes"]) for row in rows]

    file_id = await server.upload(bytes(2000))
    assert await listed() == [(LIMIT, 2000), (None, None)]
    sizes = {"1.5 GiB": 3 << 29, "10G": 10**10, "2mb": 2 * 10**6, ".5\xa0Gi": 1 << 29}
    for text, limit in (sizes | {"2,000,000": 2 * 10**6, "1000": 1000}).items():
        await server.keys("limit", "ann", "--max-stored-bytes", text)
        assert (await listed())[0] == (limit, 2000)
    assert refusal(await upload(server, 1)) == REFUSED
    await server.call("GET", f"/files/{file_id}")  # a lower limit removes nothing
    for text in ("0", "-1", "1,5GB", "1,500GB", "10 GBit", "lots", "1.2.3", "9" * 30, ""):
        with pytest.raises(CommandError, match="a size such as"):
            await server.keys("limit", "ann", f"--max-stored-bytes={text}")
    await server.keys("limit", "ann", "--max-stored-bytes", "none")
    (await upload(server, 2 * LIMIT)).raise_for_status()

"""An admin finds a request by what its client knows, in SQL and with `radixq jobs`."""

import csv
import json

import pytest
from typer.testing import CliRunner

from radixq.main import app
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.tenants import keys
from tests.support.batches import line
from tests.support.credentials import bearer
from tests.support.in_process import InProcess

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}
DETACHED = {"prefer": "respond-async"}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
async def server(db, store):
    async with InProcess.open(db, store) as server:
        db.heartbeat("embedder", model="e", task="embed")
        await server.gateway.fleet.refresh()
        yield server


@pytest.fixture
def radixq(database_url):
    return lambda *arguments: CliRunner().invoke(app, [*arguments, "--database", database_url])


async def submit(server, path="/v1/chat/completions", body=HELLO, headers=()):
    response = await server.http.post(path, json=body, headers=DETACHED | dict(headers))
    return response.raise_for_status()


def logged(server, response, columns):
    query = f"SELECT {columns} FROM request_log WHERE request_id = :id"
    [row] = server.db.sql(query, id=response.headers["x-request-id"])
    return row


@on_sqlite
async def test_every_dialect_names_its_end_user(server):
    for path, body, expected in [
        ("/v1/chat/completions", HELLO, None),
        ("/v1/chat/completions", HELLO | {"user": "a"}, "a"),
        ("/v1/chat/completions", HELLO | {"user": "a", "safety_identifier": "b"}, "b"),
        ("/v1/responses", {"model": "m", "input": "Hi", "safety_identifier": "c"}, "c"),
        ("/v1/completions", {"model": "m", "prompt": "Hi", "user": "d"}, "d"),
        ("/v1/embeddings", {"model": "e", "input": "Hi", "user": "e"}, "e"),
        ("/v1/messages", HELLO | {"metadata": {"user_id": "f"}}, "f"),
        ("/generate", {"model": "m", "text": "Hi"}, None),
    ]:
        response = await submit(server, path, body)
        assert logged(server, response, "id, end_user") == (response.json()["id"], expected)


async def test_any_text_can_be_a_name(server):
    body = json.dumps(HELLO | {"user": "\0\ud800", "metadata": {"\0": "\ud800"}})
    headers = DETACHED | {"x-client-request-id": b"\xff" * 5000}
    response = await server.http.post("/v1/chat/completions", content=body, headers=headers)
    names = logged(server, response, "end_user, metadata ->> '\ufffd', client_request_id")
    assert names == ("\ufffd\ufffd", "\ufffd", "ÿ" * 512)


@on_sqlite
async def test_a_repeat_has_the_id_of_the_first_request_and_a_misuse_does_not(server):
    key = {"idempotency-key": "k"}
    first, repeat = [await submit(server, "/v1/messages", headers=key) for _ in range(2)]
    assert logged(server, repeat, "id") == (first.json()["id"],)
    assert repeat.headers["request-id"] == first.headers["x-request-id"]
    other = await server.http.post("/v1/messages", json=HELLO | {"max_tokens": 5}, headers=key)
    assert other.status_code == 422
    assert other.headers["x-request-id"] != first.headers["x-request-id"]


@on_sqlite
async def test_a_client_cannot_take_anothers_request_id(server, radixq):
    first = await submit(server)
    taken = first.headers["x-request-id"]
    second = await submit(server, headers={"x-request-id": taken})
    assert logged(server, second, "id, client_request_id") == (second.json()["id"], taken)
    assert json.loads(radixq("jobs", "show", taken).stdout)["id"] == first.json()["id"]


async def test_the_commands_take_any_id(server, radixq):
    body = HELLO | {"user": "ann", "metadata": {"topic": "cats"}}
    response = await submit(server, body=body, headers={"x-client-request-id": "mine"})
    job_id, request_id = response.json()["id"], response.headers["x-request-id"]
    assert radixq("jobs", "cancel", "mine").exit_code == 0
    assert radixq("jobs", "retry", request_id).exit_code == 0
    server.complete(1)
    expected = {"id": job_id, "request_id": request_id, "client_request_id": "mine"}
    expected |= {"end_user": "ann", "metadata": {"topic": "cats"}, "finish_reason": "stop"}
    assert expected.items() <= json.loads(radixq("jobs", "show", job_id).stdout).items()
    table = radixq("sql", "SELECT metadata FROM request_log", "--format", "csv").stdout
    [_, (cell,)] = csv.reader(table.splitlines())
    assert json.loads(cell) == {"topic": "cats"}


@on_sqlite
async def test_the_commands_explain_a_custom_id_that_names_no_single_job(server, radixq):
    for lines in ([line("twice", "m"), line("once", "m")], [line("twice", "m"), line("bad", "x")]):
        await server.advance(batch_id := await server.create_batch(lines), Stage.RUNNING)
    assert json.loads(radixq("jobs", "show", "once").stdout)["custom_id"] == "once"
    for name, explanation in [
        ("twice", "Several jobs have the id 'twice'"),
        ("bad", f"Line 2 of {batch_id} got no job. The model 'x' does not exist."),
        ("", "There is no job"),
        ("\udcff", "There is no job"),
    ]:
        assert explanation in str(radixq("jobs", "cancel", name).exception)


@on_sqlite
async def test_the_console_gives_a_named_request_before_it_searches_the_prompts(server):
    await submit(server)
    named = await submit(server, headers={"x-client-request-id": "Hi"})
    admin = bearer(server.db(keys.create, "admin", True, keys.Quota()))
    await server.gateway.keyring.refresh()
    page = (await server.http.get("/console/api/requests?text=Hi", headers=admin)).json()
    assert [hit["id"] for hit in page["found"]] == [named.json()["id"]]
    assert page["next"]

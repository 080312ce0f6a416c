"""What a chain of responses costs through the API, and the limits on its whole conversation."""

import json
import random

import pytest
from sqlalchemy import event

from benchmarks.conversations import database_bytes
from radixq_shared.jobs import Choice, Outcome, Status, ToolCall
from radixq_shared.settings import RequestLimits
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import records
from tests.support.batches import line
from tests.support.chats import data_url, picture
from tests.support.in_process import InProcess

TEXT_BYTES = 4_000  # in each question and each answer
TOOLS = [{"type": "function", "name": "look", "parameters": {"type": "object"}}]


@pytest.fixture
async def server(db, store):
    db.heartbeat("sees", name="sees", accepts_images=True)
    await store.check_disk()  # or its reserve would pass for growth
    async with InProcess.open(db, store) as server:
        yield server


def text():
    """PostgreSQL cannot compress it."""
    return random.randbytes(TEXT_BYTES // 2).hex()


def reply():
    choice = Choice(text(), [1], None, "stop", tool_calls=[ToolCall("call_1", "look", "{}")])
    return Outcome(Status.COMPLETED, [choice])


def image(number):
    url = data_url(picture("blue_square") + bytes(number))
    return {"type": "input_image", "image_url": url}


async def submit(server, after, input):
    body = {"model": "m", "input": input, "tools": TOOLS, "previous_response_id": after}
    return await server.http.post("/v1/responses", json=body | {"background": True})


async def respond(server, after, input):
    response = (await submit(server, after, input)).raise_for_status().json()
    assert server.complete(1, reply()) == [response["id"]]
    return response["id"]


async def converse(server, turns):
    last = None
    for number in range(turns):
        parts = [{"type": "input_text", "text": text()}, image(number)]
        output = {"type": "function_call_output", "call_id": "call_1", "output": parts}
        last = await respond(server, last, [output])
    return last


def assert_growth_is_linear(db, before, num_jobs):
    """A job's text is in its own row, in the copy for searching, and in its turn."""
    new_text = num_jobs * 2 * TEXT_BYTES
    assert db(database_bytes) - before < 5 * new_text + 300_000


async def test_a_chain_with_images_and_tools_grows_linearly(server, db):
    before = db(database_bytes)
    last = await converse(server, 50)
    assert_growth_is_linear(db, before, 50)
    assert db.sql("SELECT count(*) FROM job_images") == [(50,)]
    assert db.sql("SELECT count(*) FROM turn_images") == [(49,)]
    request = db(records.read_request, last)
    assert (len(request.chat.messages), len(request.images)) == (99, 50)


async def test_branches_and_batch_lines_share_their_history(server, db):
    trunk = await respond(server, None, "".join(text() for _ in range(50)))
    await respond(server, trunk, "The first branch stores the turn.")
    before = db(database_bytes)
    for _ in range(10):
        await respond(server, trunk, text())
    options = {"url": "/v1/responses", "previous_response_id": trunk}
    lines = [line(str(n), "m", input=text(), **options) for n in range(10)]
    await server.advance(await server.create_batch(lines, endpoint=options["url"]), Stage.RUNNING)
    assert [len(claim.request.chat.messages) for claim in server.claim(10)] == [3] * 10
    assert_growth_is_linear(db, before, 20)
    assert db.sql("SELECT id FROM turns") == [(trunk,)]


async def test_a_late_turn_takes_as_many_statements_as_an_early_turn(server, db):
    statements = []

    @event.listens_for(db.database.engine, "before_cursor_execute")
    def record(connection, cursor, statement, *_):
        # The gateway's periodic work runs meanwhile, but reads no content.
        if any(table in statement for table in ("job_contents", "turns", "FROM images")):
            statements.append(statement)

    last, counts = await converse(server, 2), []
    for _ in range(20):
        statements.clear()
        last = await respond(server, last, "Go on.")
        counts.append(len(statements))
    assert 0 < counts[-1] <= counts[0] < 20


async def test_the_estimate_and_the_input_items_cover_the_whole_conversation(server, db):
    last = await converse(server, 3)
    [(estimate,)] = db.sql(f"SELECT estimated_tokens FROM jobs WHERE id = '{last}'")
    assert estimate > 5 * TEXT_BYTES / 4
    listed = await server.call("GET", f"/responses/{last}/input_items")
    for (id,) in db.sql(f"SELECT id FROM jobs WHERE id != '{last}'"):
        await server.call("DELETE", f"/responses/{id}")
    assert await server.call("GET", f"/responses/{last}/input_items") == listed
    assert len(listed["data"]) == 7
    assert image(0)["image_url"] in json.dumps(listed)


@pytest.mark.parametrize(
    ("limit", "content", "taken_by_answers"),
    [("max_messages", "Hi", 2), ("max_images", [image(0)], 0)],
    ids=["messages", "images"],
)
async def test_a_limit_applies_to_the_whole_conversation(server, limit, content, taken_by_answers):
    def messages(count):
        return [{"role": "user", "content": content}] * count

    room = getattr(RequestLimits(), limit) - taken_by_answers
    first = await respond(server, None, messages(room - 2))
    second = await respond(server, first, messages(1))
    assert await respond(server, second, messages(1))
    error = (await submit(server, second, messages(2))).json()["error"]
    assert (error["code"], error["param"]) == ("limit_exceeded", "previous_response_id")
    assert f"--{limit.replace('_', '-')}" in error["message"]

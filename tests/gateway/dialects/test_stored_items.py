"""Item references and stored conversations, through the `openai` SDK and on each database."""

import asyncio
import json

import openai
import pytest
from openai.types.conversations import ConversationItem
from pydantic import TypeAdapter
from sqlalchemy import event

from radixq_gateway.jobs import feeds
from radixq_gateway.tasks import retention
from radixq_shared.jobs import Choice, Failure, Outcome, Status, ToolCall
from radixq_shared.store import schema
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.conversations import items as stored_items
from radixq_shared.store.jobs import lifecycle, purging, records, recovery
from radixq_shared.store.tenants import keys
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.chats import data_url, picture
from tests.support.in_process import InProcess

FAILED = Outcome(Status.FAILED, error=Failure(500, "engine_crashed", "It crashed."))
IMAGE = {"type": "input_image", "image_url": data_url(picture("red_circle")), "detail": "low"}
TOOLS = [{"type": "namespace", "name": "disk", "tools": [{"type": "custom", "name": "patch"}]}]
CALL = ToolCall("call_1", "disk__patch", '{"input":"<patch>"}')
CALLING = Outcome(Status.COMPLETED, [Choice("<wait>", [1], None, "stop", "<hm>", [CALL])])
RESULT = {"type": "custom_tool_call_output", "call_id": "call_1", "output": "<done>"}


def user(text):
    return {"role": "user", "content": text}


def saying(text):
    return Outcome(Status.COMPLETED, [Choice(text, [1], None, "stop")])


def reference(item):
    return {"type": "item_reference", "id": item.id}


class Rig:
    def __init__(self, server):
        self.server, self.db = server, server.db
        self.client = openai.AsyncOpenAI(
            api_key="none", base_url="http://localhost/v1", http_client=server.http, max_retries=0
        )
        self.conversations, self.items = self.client.conversations, self.client.conversations.items

    def start(self, input, client=None, **options):
        return (client or self.client).responses.create(model="v", input=input, **options)

    async def respond(self, input, outcome=None, **options):
        return await self.server.answered(self.start(input, **options), outcome or saying("<ok>"))

    async def prompt(self, input, **options):
        """The messages that a worker would get. The job is then cancelled."""
        queued = await self.start(input, background=True, **options)
        messages = self.db(records.read_request, queued.id).chat.messages
        await self.client.responses.delete(queued.id)
        return messages

    async def said(self, conversation):
        items = [item async for item in self.items.list(conversation.id, order="asc")]
        return [item.content[0].text for item in items]

    async def new_tenant(self, name):
        secret = self.db(keys.create, name, False, keys.Quota())
        await self.server.gateway.keyring.refresh()
        return self.client.with_options(api_key=secret)

    def everything_stored(self):
        return str([self.db.sql(f"SELECT * FROM {table}") for table in schema.metadata.tables])


@pytest.fixture
async def rig(db, store, monkeypatch, request):
    monkeypatch.setattr(feeds, "FULL_POLL_SECONDS", 0)  # no worker tells the gateway of an end
    monkeypatch.setattr(feeds, "POLL_SECONDS", 0.005)
    db.heartbeat("v", model="v", accepts_images=True)
    async with InProcess.open(db, store, **getattr(request, "param", {})) as server:
        yield Rig(server)


async def test_a_reference_is_the_item_itself(rig):
    question = [{"role": "user", "content": [IMAGE]}]
    first = await rig.respond(question, CALLING, tools=TOOLS, reasoning={"summary": "auto"})
    [asked] = (await rig.client.responses.input_items.list(first.id)).data
    whole = await rig.prompt([*question, *first.output, RESULT])
    assert (whole[1].reasoning, whole[1].tool_calls) == ("<hm>", [CALL])
    assert await rig.prompt([*map(reference, [asked, *first.output]), RESULT]) == whole
    assert (
        await rig.prompt([*({"id": item.id} for item in [asked, *first.output]), RESULT]) == whole
    )

    conversation = await rig.conversations.create(items=question)
    [held] = (await rig.items.list(conversation.id)).data
    assert await rig.prompt([reference(held)]) == whole[:1]


async def test_a_reference_to_what_is_not_stored_is_refused_by_name(rig):
    deleted, unstored = await rig.respond("a"), await rig.respond("a", store=False)
    await rig.client.responses.delete(deleted.id)
    kept = (await rig.respond("a")).id
    ids = [deleted.output[0].id, unstored.output[0].id, "msg_\0", kept.replace("resp", "fc_7")]
    for id in [*ids, kept.replace("resp", "item") + "-1"]:
        with pytest.raises(openai.NotFoundError, match="item_reference") as caught:
            await rig.start([user("a"), {"id": id}])
        assert caught.value.param == "input[1]"
        assert repr(id) in caught.value.body["message"]


async def test_references_read_each_response_once(rig, database):
    first = await rig.respond("a", CALLING, tools=TOOLS)
    statements = []
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    await rig.start([*map(reference, first.output)] * 50, background=True)
    assert sum("job_contents.outcome" in statement for statement in statements) == 1


@pytest.mark.parametrize("rig", [{"max_body_bytes": 20_000}], indirect=True)
async def test_short_requests_cannot_name_too_much(rig):
    long = [await rig.respond("a", saying("b" * 9000)) for _ in range(3)]
    with pytest.raises(openai.BadRequestError, match="--max-body-bytes"):
        await rig.start([reference(long[0].output[0])] * 3)
    large = [await rig.respond("a", instructions="c" * 15_000) for _ in range(6)]
    with pytest.raises(openai.BadRequestError, match="4 times --max-body-bytes"):
        await rig.start([reference(each.output[0]) for each in large])

    conversation = await rig.conversations.create()
    for each in long:
        await rig.items.create(conversation.id, items=[reference(each.output[0])])
    with pytest.raises(openai.BadRequestError, match=r"`conversation`.*--max-body-bytes"):
        await rig.start("a", conversation=conversation.id)


async def test_tenants_see_nothing_of_each_other(rig):
    alice, bob = await rig.new_tenant("alice"), await rig.new_tenant("bob")
    conversation = await alice.conversations.create(items=[user("<mine>")])
    response = await rig.respond("a", client=alice, conversation=conversation.id)
    held = (await alice.conversations.items.list(conversation.id)).data
    asked = (await alice.responses.input_items.list(response.id)).data
    own = await bob.conversations.create()
    for item in [*held, *asked]:
        assert await rig.start([reference(item)], alice, background=True)
        with pytest.raises(openai.NotFoundError):
            await rig.start([reference(item)], bob)
        with pytest.raises(openai.NotFoundError):
            await bob.conversations.items.create(own.id, items=[reference(item)])
        with pytest.raises(openai.NotFoundError):
            await bob.conversations.items.delete(item.id, conversation_id=own.id)
    with pytest.raises(openai.NotFoundError, match="conversation"):
        await rig.start("a", bob, conversation=conversation.id)


async def test_a_conversation_and_its_items(rig, monkeypatch):
    conversation = await rig.conversations.create(items=[user("0 \0")], metadata={"a": "b"})
    id = conversation.id
    assert await rig.conversations.retrieve(id) == conversation
    assert (await rig.conversations.update(id, metadata={"c": "d"})).metadata == {"c": "d"}
    added = (await rig.items.create(id, items=[user(str(n)) for n in range(1, 5)])).data
    assert await rig.said(conversation) == ["0 \0", "1", "2", "3", "4"]
    assert await rig.items.retrieve(added[1].id, conversation_id=id) == added[1]
    page = await rig.items.list(id, limit=2, after=added[3].id)
    assert (page.data, page.has_more) == ([added[2], added[1]], True)
    with monkeypatch.context() as patch:
        patch.setattr(stored_items, "PAGE_BYTES", 1)
        page = await rig.items.list(id)
        assert (page.data, page.has_more) == ([added[3]], True)

    async for item in rig.items.list(id, limit=2):
        assert (await rig.items.delete(item.id, conversation_id=id)).id == id
    assert await rig.said(conversation) == []
    with pytest.raises(openai.NotFoundError):
        await rig.items.retrieve(added[1].id, conversation_id=id)
    with pytest.raises(openai.BadRequestError, match="`input` is required"):
        await rig.start([], conversation=id)
    await rig.items.create(id, items=[added[1].to_dict()])
    assert await rig.said(conversation) == ["2"]

    assert (await rig.conversations.delete(id)).deleted
    for gone in (id, "\0"):
        with pytest.raises(openai.NotFoundError, match="conversation"):
            await rig.start("a", conversation=gone)
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        await rig.start("a", conversation=id, previous_response_id="resp_1")


async def test_a_conversation_is_its_items_sent_again(rig):
    start = [{"role": "developer", "content": "<rules>"}, {"role": "user", "content": [IMAGE]}]
    conversation = await rig.conversations.create(items=start[:1])
    common = {"tools": TOOLS, "conversation": {"id": conversation.id}}
    first = await rig.respond(start[1:], CALLING, instructions="<old>", **common)
    assert first.conversation.id == conversation.id
    by_hand = [*start, *first.output, RESULT]
    expected = await rig.prompt(by_hand, instructions="<new>")
    assert await rig.prompt([RESULT], instructions="<new>", **common) == expected
    assert await rig.prompt(by_hand[2:], instructions="<new>", **common) == expected

    second = await rig.respond([RESULT], **common)
    items = (await rig.items.list(conversation.id, order="asc")).data
    TypeAdapter(list[ConversationItem]).validate_python([item.to_dict() for item in items])
    assert [item.to_dict() for item in items[2:5]] == [item.to_dict() for item in first.output]
    assert (items[0].role, items[5].output, len(items)) == ("developer", "<done>", 7)
    expected = await rig.prompt([*by_hand, *second.output, user("<more>")])
    assert await rig.prompt("<more>", **common) == expected
    assert await rig.prompt("<more>", previous_response_id=second.id) == expected
    assert await rig.prompt([*items, user("<more>")]) == expected


async def test_turns_join_whole_in_the_order_in_which_they_complete(rig):
    conversation = await rig.conversations.create()
    for name in "abcd":
        await rig.start(name, conversation=conversation.id, background=True)
    a, b, c, d = sorted(rig.server.claim(4), key=lambda claim: claim.job_id)
    assert await rig.said(conversation) == []
    for claim, outcome in ((c, saying("C")), (b, FAILED), (a, saying("A"))):
        rig.db(lifecycle.finish, claim, outcome)
        await asyncio.sleep(0.002)  # SQLite's clock counts milliseconds
    await rig.items.create(conversation.id, items=[user("e")])
    rig.db(lifecycle.finish, d, saying("D"))
    lists = await asyncio.gather(*(rig.said(conversation) for _ in range(4)))
    assert lists == [[*"cCaAedD"]] * 4


async def test_a_turn_outlives_its_response(rig):
    conversation = await rig.conversations.create()
    events = await rig.respond("a", saying("A"), conversation=conversation.id, stream=True)
    await rig.client.responses.delete([event async for event in events][-1].response.id)
    assert await rig.said(conversation) == ["a", "A"]
    unstored = await rig.respond("b", saying("B"), conversation=conversation.id, store=False)
    rig.db(purging.purge, [unstored.id], JOB_EVENTS_ONLY)
    assert await rig.said(conversation) == ["a", "A", "b", "B"]


async def test_a_withdrawn_job_adds_nothing_since_its_request_will_be_repeated(rig):
    conversation = await rig.conversations.create()
    response = await rig.respond("<a>", conversation=conversation.id)
    rig.db(recovery.withdraw, response.id)
    assert "<a>" not in rig.everything_stored()


async def test_a_turn_whose_job_an_older_release_purged_is_dropped(rig):
    conversation = await rig.conversations.create()
    await rig.respond("<a>", conversation=conversation.id)
    rig.db(lambda sql: sql.execute(schema.job_contents.delete()))
    rig.db(lambda sql: sql.execute(schema.jobs.update().values(content="purged")))
    assert await rig.said(conversation) == []
    assert "<a>" not in rig.everything_stored()


async def test_writes_are_safe_to_repeat(rig):
    rig.client.api_key = (await rig.new_tenant("alice")).api_key
    key, other = ({"extra_headers": {"Idempotency-Key": key}} for key in "12")
    conversation = await rig.conversations.create(items=[user("a")], **key)
    assert await rig.conversations.create(items=[user("a")], **key) == conversation
    for options in (key, key, other):
        await rig.items.create(conversation.id, items=[user("b"), user("b")], **options)
    for _ in range(2):
        response = await rig.respond("c", saying("C"), conversation=conversation.id, **key)
        await rig.items.create(conversation.id, items=response.output)
    assert await rig.said(conversation) == [*"abbbbcC"]


async def test_an_idempotency_key_opens_no_other_anonymous_callers_conversation(rig):
    key = {"extra_headers": {"Idempotency-Key": "1"}}
    assert (await rig.conversations.create(**key)).id != (await rig.conversations.create(**key)).id


async def test_an_item_that_would_fail_every_response_is_not_added(rig):
    conversation = await rig.conversations.create()
    for item in (
        user([IMAGE | {"image_url": "data:image/png;base64,AAAA"}]),
        user([{"type": "input_file", "file_id": "file-1"}]),
        {"type": "compaction_trigger"},
    ):
        with pytest.raises(openai.APIStatusError, match=r"items\[1\]"):
            await rig.items.create(conversation.id, items=[user("a"), item])
    assert await rig.said(conversation) == []


async def test_a_conversations_tools_can_be_chosen_and_replaced(rig):
    def adding(description):
        tool = {"type": "function", "name": "ls", "description": description}
        return {"type": "additional_tools", "role": "developer", "tools": [tool]}

    conversation = await rig.conversations.create(items=[adding("old"), adding("new")])
    options = {"conversation": conversation.id, "tool_choice": "required", "background": True}
    use = rig.db(records.read_request, (await rig.start("a", **options)).id).chat.tools
    assert ([tool.description for tool in use.tools], use.required) == (["new"], True)


async def test_only_a_websocket_is_told_to_use_http(rig):
    for headers, status in (({"Upgrade": "websocket"}, 426), ({}, 405)):
        assert (await rig.server.http.get("/v1/responses", headers=headers)).status_code == status


async def test_storage_grows_linearly_even_if_turns_are_undone(rig):
    conversation = await rig.conversations.create(items=[user("<first>")])
    for number in range(8):
        options = {"conversation": conversation.id, "store": number != 4}
        response = await rig.respond(f"<{number}>", saying(f"<{number}!>"), **options)
        if number % 3 == 1:
            await rig.items.delete(response.output[0].id, conversation_id=conversation.id)
    held = [text for (text,) in rig.db.sql("SELECT request FROM job_contents")]
    held += [text for (text,) in rig.db.sql("SELECT messages FROM turns")]
    assert [str(held).count(text) for text in ("<first>", "<0>", "<0!>", "<1!>")] == [1, 2, 1, 0]
    messages = await rig.prompt([], conversation=conversation.id)
    assert [message.parts[0] for message in messages] == await rig.said(conversation)


@pytest.mark.parametrize("way", ["conversation", "previous_response_id"])
@pytest.mark.parametrize("rig", [{"max_messages": 8}, {"max_images": 4}], indirect=True)
async def test_a_history_that_may_be_truncated_never_outgrows_the_limits(rig, way):
    conversation, rules = await rig.conversations.create(), {"role": "system", "content": "<rules>"}
    link = {way: conversation.id if way == "conversation" else None}
    for number in range(10):
        input = [rules] * (number == 0) + [user([{"type": "text", "text": f"<{number}>"}, IMAGE])]
        response = await rig.respond(input, saying(f"<{number}!>"), truncation="auto", **link)
        link = link if way == "conversation" else {way: response.id}
    said = [m.parts[0] for m in rig.db(records.read_request, response.id).chat.messages]
    assert said == ["<rules>", "<6>", "<6!>", "<7>", "<7!>", "<8>", "<8!>", "<9>"]
    roots = rig.db.sql("SELECT id FROM turns WHERE parent_id IS NULL")
    assert len(roots) == 4  # one for each cut, and not for each response after the first cut
    with pytest.raises(openai.BadRequestError, match="--max-"):
        await rig.start([user([IMAGE])], **link)


async def test_older_workers_get_whole_requests(rig):
    rig.db.heartbeat("older", job_version=1)
    conversation = await rig.conversations.create(items=[user("<first>")])
    await rig.respond("a", conversation=conversation.id)
    [(request,)] = rig.db.sql("SELECT request FROM job_contents")
    assert (json.loads(request)["version"], "<first>" in request) == (1, True)


@pytest.mark.parametrize("by_retention", [False, True])
async def test_nothing_is_left_of_a_conversation_and_its_responses(rig, by_retention):
    start = {"items": [{"role": "user", "content": [IMAGE]}], "metadata": {"a": "<private>"}}
    conversation = await rig.conversations.create(**start)
    options = {"conversation": conversation.id}
    for _ in range(2):
        await rig.respond("<private>", saying("<private>"), **options)
    with pytest.raises(openai.InternalServerError):
        await rig.respond("<private>", FAILED, **options)
    await rig.respond("<private>", saying("<private>"), **options)

    await retention.remove_some(rig.server.store, 1, JOB_EVENTS_ONLY)
    assert await rig.conversations.retrieve(conversation.id)
    if by_retention:
        await asyncio.sleep(0.002)
        await retention.remove_some(rig.server.store, 1e-12, JOB_EVENTS_ONLY)
    else:
        theirs = f"SELECT id FROM conversations WHERE conversation_id = '{conversation.id}'"
        for (id,) in rig.db.sql(theirs):
            await rig.client.responses.delete(id)
        await rig.conversations.delete(conversation.id)
    stored = rig.everything_stored()
    assert ("<private>" in stored, "base64" in stored) == (False, False)
    assert rig.db.sql("SELECT * FROM images") == []


async def test_a_response_survives_its_conversation(rig):
    conversation = await rig.conversations.create(items=[user("a")])
    queued = await rig.start("b", conversation=conversation.id, background=True)
    await rig.conversations.delete(conversation.id)
    [claim] = rig.server.claim(1)
    assert [message.parts for message in claim.request.chat.messages] == [["a"], ["b"]]
    rig.db(lifecycle.finish, claim, saying("B"))
    assert (await rig.client.responses.retrieve(queued.id)).output_text == "B"


async def test_a_batchs_line_may_use_both(rig):
    first, conversation = await rig.respond("a", saying("A")), await rig.conversations.create()
    body = {"model": "v", "input": [reference(first.output[0])], "conversation": conversation.id}
    line = {"custom_id": "1", "method": "POST", "url": "/v1/responses", "body": body}
    batch_id = await rig.server.create_batch([json.dumps(line)], endpoint="/v1/responses")
    await rig.server.advance(batch_id, Stage.RUNNING)
    rig.server.complete(1, saying("B"))
    assert await rig.said(conversation) == ["A", "B"]

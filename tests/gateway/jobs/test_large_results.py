"""A result of many megabytes is read, worded and sent a piece at a time."""

import asyncio
import gc
import json
import struct
import threading

import httpx2
import pytest

from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.http import responses
from radixq_gateway.jobs.results import body_of, job_info
from radixq_gateway.translation.json_pieces import (
    Deferred,
    json_pieces,
    lazy_map,
    whole_json,
)
from radixq_shared import messages
from radixq_shared.broker import MemoryBroker
from radixq_shared.jobs import Candidate, Choice, Echo, Outcome, Status, TokenLogprobs, Usage
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle, purging, records
from radixq_shared.store.jobs.large_outcomes import LARGE_BYTES
from radixq_shared.store.sql import slow_reads
from radixq_shared.store.sql.paging import Window
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from radixq_worker.service.event_sender import EventSender
from tests.support.credentials import admin_token, bearer
from tests.support.in_process import InProcess
from tests.support.listening import Reader, listening
from tests.support.servers import eventually
from tests.support.stores import DONE

CHAT = "/v1/chat/completions"
WIDTH = 4096


def embedded(count):
    vectors = [struct.pack("<f", index / 8) * WIDTH for index in range(count)]
    return Outcome(Status.COMPLETED, [Choice("", [], None, "stop", vector=v) for v in vectors])


def entries(count):
    top = [Candidate(b'}]"%d' % index, -index / 8) for index in range(3)]
    return [
        TokenLogprobs(Candidate(b"\xff", -at / 4), top, at, [at, 1, 2, 3]) for at in range(count)
    ]


def scored(*lengths, echo=None):
    """Its texts make it large, and imitate the stored form."""
    text = '{"text":"é😀\u2028"}],"usage":{"chosen":}]"echo":'
    echoed = echo and Echo(echo, 0, text, entries(echo))
    text += "." * (LARGE_BYTES // len(lengths))
    choices = [Choice(text, [*range(n)], entries(n), "length", echo=echoed) for n in lengths]
    return Outcome(Status.COMPLETED, choices, Usage(1, 0, sum(lengths)))


@pytest.fixture
async def rig(db, store):
    async with InProcess.open(db, store) as rig:
        yield rig


def test_deferred_values_are_written_wherever_they_are():
    inner = Deferred(lambda: iter([1, {"b": Deferred(lambda: "\0")}]))
    value = {"a": inner, "c": [Deferred(lambda: iter([])), "\0", {"d": lazy_map(str, (1,), [2])}]}
    expected = {"a": [1, {"b": "\0"}], "c": [[], "\0", {"d": ["1", "2"]}]}
    assert json.loads(b"".join(json_pieces(value))) == json.loads(whole_json(value)) == expected


SCORED = {"options": {"is_list": True, "spell": True}}
LARGE = {
    "/v1/chat/completions": (lambda: scored(2500, 0, 3), {}),
    "/v1/completions": (lambda: scored(0, 2500, echo=2500), {}),
    "/generate": (lambda: scored(0, 2500, echo=2500), SCORED),
    "/v1/responses": (lambda: scored(2500), {}),
    "/v1/embeddings": (lambda: embedded(64), {"options": {"encoding_format": "float"}}),
}


@pytest.mark.parametrize("path", LARGE)
def test_a_large_result_has_the_body_that_it_would_have_in_memory(db, path):
    make, fields = LARGE[path]
    outcome, endpoint = make(), DIALECTS.endpoints[path]
    job = db(records.read, db.complete(outcome, endpoint=path, **fields).job_id)
    assert job.outcome.is_large
    pieces = list(json_pieces(body_of(job, endpoint)))
    assert b"".join(pieces) == whole_json(endpoint.respond(job_info(job), outcome))
    assert len(pieces) > 1
    assert [len(choice.logprobs or ()) for choice in job.outcome.choices] == [
        len(choice.logprobs or ()) for choice in outcome.choices
    ]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_every_route_gives_a_large_result(rig):
    outcome, key = scored(2500), {"idempotency-key": "a"}
    chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "logprobs": True}
    plain = await rig.answered(
        rig.call("POST", "/chat/completions", json=chat, headers=key), outcome
    )
    id, [choice] = plain["id"], plain["choices"]
    assert [entry["logprob"] for entry in choice["logprobs"]["content"]] == [
        -at / 4 for at in range(2500)
    ]
    admin = bearer(admin_token(rig.db.database))
    assert await rig.call("POST", "/chat/completions", json=chat, headers=key) == plain
    assert await rig.call("GET", f"/chat/completions/{id}") == plain
    assert (await rig.call("GET", f"/jobs/{id}"))["result"] == plain
    assert (await rig.call("GET", "/chat/completions", headers=admin))["data"] == [plain]
    assert (await rig.call("GET", "/jobs", headers=admin))["data"][0]["result"] == plain
    shown = (await rig.http.get(f"/console/api/requests/{id}", headers=admin)).json()
    assert (
        shown["content"]["answer"][0]["parts"][0]["value"][:99] == choice["message"]["content"][:99]
    )

    stream = rig.http.post("/v1/chat/completions", json=chat | {"stream": True})
    chunks = (await rig.answered(stream, outcome)).text.split("\ndata: ")
    assert (
        json.loads(next(chunk for chunk in chunks if "top_logprobs" in chunk))["choices"][0][
            "logprobs"
        ]
        == choice["logprobs"]
    )

    batch_id = await rig.create_batch([json.dumps({"custom_id": "a", "body": chat})])
    await rig.advance(batch_id, Stage.RUNNING)
    rig.complete(1, outcome)
    batch = await rig.advance(batch_id)
    assert await rig.results(batch["error_file_id"]) == []
    [line] = await rig.results(batch["output_file_id"])
    assert line["response"]["body"]["choices"] == [choice]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_health_answers_while_each_piece_is_being_made(rig, monkeypatch):
    loop, in_pieces, statuses = asyncio.get_running_loop(), responses.in_pieces, []

    def waiting_for_health(fragments):
        for piece in in_pieces(fragments):
            health = asyncio.run_coroutine_threadsafe(rig.http.get("/health"), loop)
            statuses.append(health.result(20).status_code)
            yield piece

    monkeypatch.setattr(responses, "in_pieces", waiting_for_health)
    await rig.call("GET", f"/jobs/{rig.db.complete(scored(2500), endpoint=CHAT).job_id}")
    assert len(statuses) > 1
    assert set(statuses) == {200}


async def test_large_reads_hold_up_no_small_one(db, store):
    large, small = db.complete(scored(2500)).job_id, db.complete().job_id
    release = threading.Event()

    def slowly(connection):
        job = records.read(connection, large)
        assert release.wait(60)
        return job

    reads = asyncio.gather(*(store.read(slowly) for _ in range(4)))
    await asyncio.sleep(0)
    try:
        assert (await asyncio.wait_for(store.read(records.read, small), 20)).outcome == DONE
    finally:
        release.set()
    assert all(job.outcome.is_large for job in await reads)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_slow_clients_hold_only_their_own_key_s_room_and_only_until_they_leave(
    db, store, monkeypatch, request
):
    monkeypatch.setattr(slow_reads, "MAX_COPIED_BYTES", LARGE_BYTES)
    too_long_to_buffer = Outcome(Status.COMPLETED, [Choice("a" * 10**6, [], None, "stop")] * 12)
    path = f"/v1/jobs/{db.complete(too_long_to_buffer, endpoint=CHAT).job_id}"
    of_another_key = db.complete(scored(1), tenant="bob").job_id
    gc.disable()  # a file must not wait for a collection
    request.addfinalizer(gc.enable)
    async with listening(db, store) as gateway:
        slow = await Reader.open(gateway.http, path)
        refusal = await gateway.http.get(path)
        assert (slow.response.status_code, refusal.status_code) == (200, 503)
        assert "large results" in refusal.json()["error"]["message"]
        assert (await store.read(records.read, of_another_key)).outcome.is_large
        await slow.response.aclose()
        await asyncio.to_thread(eventually, lambda: httpx2.get(gateway.url + path).is_success)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_large_result_is_deleted_without_room_for_a_copy(rig, monkeypatch):
    monkeypatch.setattr(slow_reads, "MAX_COPIED_BYTES", 0)
    for path, endpoint in [("/v1/jobs", CHAT), (CHAT, CHAT), ("/v1/responses", "/v1/responses")]:
        job_id = rig.db.complete(scored(1), endpoint=endpoint).job_id
        assert (await rig.http.get(f"/v1/jobs/{job_id}")).status_code == 503
        assert (await rig.http.delete(f"{path}/{job_id}")).status_code == 200
        assert rig.db(records.read, job_id).content == "purged"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_repeat_needs_room_for_only_one_copy(rig, monkeypatch):
    monkeypatch.setattr(slow_reads, "MAX_COPIED_BYTES", LARGE_BYTES)
    chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    key = {"idempotency-key": "a"}
    await rig.http.post(CHAT, json=chat, headers=key | {"prefer": "respond-async"})
    [job_id] = rig.complete(1, scored(1))
    repeat = await asyncio.wait_for(rig.http.post(CHAT, json=chat, headers=key), 20)
    assert repeat.json()["id"] == job_id


def test_a_result_that_is_purged_while_it_is_read_is_reported_as_purged(db, monkeypatch):
    job_id = db.complete(scored(2500)).job_id
    purge = lambda *_: db(purging.purge, [job_id], JOB_EVENTS_ONLY)  # noqa: E731
    monkeypatch.setattr(slow_reads, "announce", purge)
    with db.database.reading() as connection:
        job = records.read(connection, job_id)
    assert (job.content, job.outcome) == ("purged", None)


async def test_the_broker_carries_only_word_that_it_has_ended():
    broker, heard = MemoryBroker(), asyncio.Queue()
    await broker.listen("gateway", heard.put_nowait)
    EventSender(broker).ended("gateway", "embd-1", embedded(3))
    assert messages.decode_events(await heard.get()).events == [messages.Ended("embd-1")]


def test_a_page_ends_early_rather_than_hold_many(db, monkeypatch):
    monkeypatch.setattr(records, "PAGE_BYTES", 50_000)
    for count in (3, 1, 1, 1, 0):
        assert db(lifecycle.finish, db(lifecycle.claim, db.accept(), "worker"), embedded(count))
    pages, after, has_more = [], None, True
    while has_more:
        window = Window(20, after, newest_first=False)
        page, has_more = db(records.list_jobs, None, records.JobFilter(), window)
        pages.append([len(job.outcome.choices) for job in page])
        after = page[-1].id
    assert pages == [[3], [1, 1], [1, 0]]

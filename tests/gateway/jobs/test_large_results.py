"""A result of many megabytes is read, worded and sent a piece at a time."""

import asyncio
import base64
import json
import struct

import pytest

from radixq_gateway.dialects.openai.embeddings import EMBEDDINGS
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.translation.endpoint import JobInfo
from radixq_gateway.translation.json_pieces import PIECE_BYTES, json_pieces
from radixq_shared import messages
from radixq_shared.broker import MemoryBroker
from radixq_shared.jobs import Choice, Outcome, Status
from radixq_shared.store.jobs import lifecycle, records
from radixq_shared.store.sql.paging import Window
from radixq_worker.service.event_sender import EventSender

WIDTH = 4096


def embedded(count):
    vectors = [struct.pack("<f", index / 8) * WIDTH for index in range(count)]
    return Outcome(Status.COMPLETED, [Choice("", [], None, "stop", vector=v) for v in vectors])


def test_iterators_become_lists_wherever_they_are():
    value = {"a": iter([1, {"b": "\0"}]), "c": [iter([]), "\0", {"d": iter("xy")}]}
    expected = {"a": [1, {"b": "\0"}], "c": [[], "\0", {"d": ["x", "y"]}]}
    assert json.loads(b"".join(json_pieces(value))) == expected


@pytest.mark.parametrize("encoding", ["float", "base64"])
async def test_other_requests_get_a_turn_between_the_pieces(encoding):
    job = JobInfo("embd-1", 0, "m", options={"encoding_format": encoding})
    response, sent, turns = JsonResponse(EMBEDDINGS.body(job, embedded(128))), [], set()

    async def send(message):
        sent.append(message)

    sending = asyncio.create_task(response({"type": "http"}, None, send))
    while not sending.done():
        turns.add(len(sent))
        await asyncio.sleep(0)
    start, *pieces, end = sent
    assert b"content-length" not in dict(start["headers"])
    assert not end.get("more_body")
    assert max(len(piece["body"]) for piece in pieces) < 2 * PIECE_BYTES
    assert len(turns) > len(pieces) > 5
    for index, item in enumerate(json.loads(b"".join(p["body"] for p in pieces))["data"]):
        vector = item["embedding"]
        if encoding == "base64":
            vector = [*struct.unpack(f"<{WIDTH}f", base64.b64decode(vector))]
        assert (item["index"], vector) == (index, [index / 8] * WIDTH)
    assert index == 127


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

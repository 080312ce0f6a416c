"""Streams that have nothing to say for a while, and the readers that parse them."""

import asyncio
import json
import re

import httpx2
import openai
import pytest

from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.store.workers import WorkerState
from tests.support.listening import STREAMS, Reader
from tests.support.nginx import nginx
from tests.support.sse import parse_events

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
COMMENT = ": keep-alive\n"
KEYED = {"idempotency-key": "k"}
TOO_LONG = Outcome(Status.FAILED, error=Failure(400, "context_length_exceeded", "Too long."))
WORDS = ("<one>", "<two>", "<three>")


@pytest.fixture
async def server(start):
    return await start(sse_keep_alive_interval=0.02)


def last_error(body):
    return [data for _, data in parse_events(body) if data != "[DONE]"][-1]["error"]


@pytest.mark.parametrize("headers", [{}, KEYED], ids=["plain", "resumable"])
async def test_comments_come_before_and_between_tokens(server, headers):
    for path, body in STREAMS.items():
        own = dict.fromkeys(headers, path)
        reader = await Reader.open(server.http, path, body, **own)
        assert reader.response.headers["content-type"].startswith("text/event-stream")
        await reader.until(COMMENT)
        [claim] = await server.claim()
        server.say(claim, 0, "one")
        await reader.until("one")
        await reader.until(COMMENT)
        server.complete(claim, "one", "two")
        events = parse_events(await reader.rest())
        assert "two" in str(events), path
        assert all(bool(event.id) == bool(headers) for event in events)


async def test_the_sdk_reads_a_background_stream_and_its_resumption(server):
    """Each has ids, after which a blank line would be an event without JSON."""
    client = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="-", max_retries=0)

    async def texts(stream):
        return [event.delta async for event in stream if event.type.endswith("output_text.delta")]

    first = await client.responses.create(**STREAMS[RESPONSES], background=True)
    id = (await anext(first)).response.id
    second = await client.responses.retrieve(id, stream=True, starting_after=0)
    witness = await Reader.open(server.http, f"{RESPONSES}/{id}?stream=true")
    [claim] = await server.claim()
    server.say(claim, 0, "one")
    await witness.until("one")
    for _ in range(3):
        await witness.until(COMMENT)
    server.complete(claim, "one", "two")
    assert [await texts(first), await texts(second)] == [["one", "two"]] * 2
    await witness.rest()


async def test_a_stream_that_resumes_in_a_pause_gets_comments(server):
    first = await Reader.open(server.http, CHAT, STREAMS[CHAT], **KEYED)
    [claim] = await server.claim()
    server.say(claim, 0, "one")
    await first.until("one")
    await first.response.aclose()
    after = {"last-event-id": parse_events(first.body)[-1].id}
    second = await Reader.open(server.http, CHAT, STREAMS[CHAT], **KEYED, **after)
    await second.until(COMMENT)
    server.complete(claim, "one", "two")
    assert re.findall(b"one|two", await second.rest()) == [b"two"]


def by_blocks(text):
    """As vLLM's benchmark reads."""
    return [block for block in text.split("\n\n") if block and not block.startswith(":")]


def by_lines(text):
    """As SGLang's benchmark reads."""
    return [line for line in text.split("\n") if line]


@pytest.mark.parametrize(
    ("agent", "split"), [("any", by_blocks), ("Python/3.11 aiohttp/3.13", by_lines)]
)
async def test_readers_that_parse_by_hand_lose_nothing(server, agent, split):
    path = "/v1/completions"
    reader = await Reader.open(server.http, path, STREAMS[path], **{"user-agent": agent})
    await reader.until("\n")
    server.complete(*await server.claim(), "one")
    *chunks, done = (each.removeprefix("data: ") for each in split((await reader.rest()).decode()))
    assert ([json.loads(each)["choices"][0]["text"] for each in chunks], done) == (
        ["one"],
        "[DONE]",
    )


@pytest.mark.parametrize("interval", [0, 600])
async def test_a_quick_refusal_has_its_status(start, interval):
    server = await start(sse_keep_alive_interval=interval)
    assert (await server.http.post(CHAT, json=STREAMS[CHAT] | {"model": "x"})).status_code == 404
    response = asyncio.create_task(server.http.post(CHAT, json=STREAMS[CHAT]))
    server.end(*await server.claim(), TOO_LONG)
    assert (await response).status_code == 400


async def test_a_workers_late_refusal_is_the_jobs_last_event(server):
    for path, body in STREAMS.items():
        reader = await Reader.open(server.http, path, body, **{"idempotency-key": path})
        server.end(*await server.claim(), TOO_LONG)
        assert "Too long." in last_error(await reader.rest())["message"]
        assert parse_events(reader.body)[-1].id


@pytest.mark.parametrize("is_queued", [False, True])
async def test_a_late_refusal_by_the_gateway_leaves_no_job(server, db, is_queued):
    async def lose_the_worker():
        db.heartbeat("w", WorkerState.STOPPED, accepts_images=True)
        await server.gateway.fleet.refresh()

    if not is_queued:
        await lose_the_worker()
    bodies = {path: body for path, body in STREAMS.items() if "model" in body}
    readers = [await Reader.open(server.http, path, body) for path, body in bodies.items()]
    if is_queued:
        while len(db.sql("SELECT id FROM jobs")) < len(readers):
            await readers[0].until(COMMENT)
    else:
        assert db.sql("SELECT id FROM jobs") == []
    server.gateway.drain.end.expire()
    for reader in readers:
        assert reader.response.status_code == 200
        assert "shutting down" in last_error(await reader.rest())["message"]
        assert len(parse_events(reader.body)) == 1
    assert db.sql("SELECT id FROM jobs") == []
    errors = "radixq_http_errors_total", {"code": "shutting_down"}
    assert server.gateway.metrics.registry.get_sample_value(*errors) == len(readers)


async def test_comments_come_while_an_image_loads(server, db):
    connections = asyncio.Queue()
    async with await asyncio.start_server(
        lambda _, writer: connections.put_nowait(writer), "127.0.0.1"
    ) as site:
        url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/a.png"
        content = [{"type": "image_url", "image_url": {"url": url}}]
        body = STREAMS[CHAT] | {"messages": [{"role": "user", "content": content}]}
        reader = await Reader.open(server.http, CHAT, body)
        await reader.until(COMMENT)
        (await connections.get()).close()
        error = last_error(await reader.rest())
    assert (error["code"], error["param"].startswith("messages[0]")) == ("invalid_image", True)
    assert db.sql("SELECT id FROM jobs") == []


async def test_no_reader_finds_a_line_break_inside_an_event(server):
    text = "a\u2028b\u2029c\x85d é"
    for path, body in STREAMS.items():
        reader = await Reader.open(server.http, path, body)
        server.complete(*await server.claim(), text)
        lines = (await reader.rest()).decode().splitlines()
        assert lines == reader.body.decode().split("\n")[:-1]
        assert repr(text) in repr(parse_events(reader.body)), path


@pytest.mark.parametrize(
    ("wait", "directives", "settings"),
    [
        pytest.param(3, "proxy_read_timeout 2s;", {"sse_keep_alive_interval": 0.1}, id="scaled"),
        pytest.param(90, "", {}, id="defaults", marks=[pytest.mark.slow, pytest.mark.long]),
    ],
)
async def test_behind_nginx_a_stream_outwaits_the_timeout_and_comes_token_by_token(
    start, tmp_path, wait, directives, settings
):
    server = await start(**settings)
    kinds = [(path, body, {}) for path, body in STREAMS.items()]
    kinds += [(path, body, {"idempotency-key": path}) for path, body in STREAMS.items()]
    kinds.append((RESPONSES, STREAMS[RESPONSES] | {"background": True}, {}))
    with nginx(tmp_path, f"location / {{ proxy_pass {server.url}; {directives} }}") as url:
        async with httpx2.AsyncClient(base_url=url, timeout=None) as http:
            readers = await asyncio.gather(*(Reader.open(http, p, b, **h) for p, b, h in kinds))
            first_words = asyncio.gather(*(reader.until(WORDS[0]) for reader in readers))
            await asyncio.wait([first_words], timeout=wait)
            claims = await server.claim(len(kinds))
            # No token is made until every client has the one before it.
            for offset, word in enumerate(WORDS):
                for claim in claims:
                    server.say(claim, offset, word)
                await (asyncio.gather(*(r.until(word) for r in readers)) if offset else first_words)
            for claim in claims:
                server.complete(claim, *WORDS, "<end>")
            for reader in readers:
                assert b"<end>" in await reader.rest()
                assert reader.body.count(COMMENT.encode()) >= wait // 10
                assert not any(
                    "error" in e.data and e.data["error"] for e in parse_events(reader.body)
                )

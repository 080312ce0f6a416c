"""Requests that wait for a declared model's worker, on real sockets."""

import asyncio
import json

import httpx2
import openai
import pytest

from radixq_shared.jobs import Failure, Outcome, Status
from radixq_shared.store.models import declared
from tests.support.declared_models import HELLO, until
from tests.support.listening import STREAMS, Reader
from tests.support.nginx import nginx

TOO_LONG = Outcome(Status.FAILED, error=Failure(400, "context_length_exceeded", "Too long."))


@pytest.fixture
def worker(db):
    """In place of a worker, `m` has a declaration."""
    db(declared.write, "m")


async def first_worker(server, count):
    """Start it once that many requests wait, and return its claims."""
    await until(lambda: len(server.db.sql("SELECT id FROM jobs")) == count)
    server.db.heartbeat("w")
    await until(lambda: len(server.db.sql("SELECT id FROM jobs WHERE dispatch > 0")) == count)
    return await server.claim(count)


async def test_every_kind_of_request_outwaits_a_proxys_timeout(start, tmp_path):
    server = await start(sse_keep_alive_interval=0.1, worker_wait=0)
    kinds = [
        (path, body | {"stream": on}) for path, body in STREAMS.items() for on in (False, True)
    ]
    with nginx(
        tmp_path, f"location / {{ proxy_pass {server.url}; proxy_read_timeout 10s; }}"
    ) as url:
        async with httpx2.AsyncClient(base_url=url, timeout=None) as http:
            answers = asyncio.gather(*(http.post(path, json=body) for path, body in kinds))
            await asyncio.wait([answers], timeout=11)
            for claim in await first_worker(server, len(kinds)):
                server.complete(claim, "<the answer>")
            for (path, body), response in zip(kinds, await answers, strict=True):
                assert response.status_code == 200, path
                assert "<the answer>" in (response.text if body["stream"] else str(response.json()))


async def test_a_late_error_cuts_the_connection_after_its_body(start):
    server = await start(sse_keep_alive_interval=0.02)
    body = {"model": "m", "messages": HELLO}
    reader = await Reader.open(server.http, "/v1/chat/completions", body)
    server.end(*await first_worker(server, 1), TOO_LONG)
    with pytest.raises(httpx2.RemoteProtocolError):
        await reader.until("more than there is")
    assert json.loads(reader.body)["error"]["code"] == "context_length_exceeded"


async def test_the_sdk_reads_a_padded_answer(start):
    server = await start(sse_keep_alive_interval=0.02)
    client = openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="-", max_retries=0)
    chats = client.chat.completions.with_streaming_response
    async with chats.create(model="m", messages=HELLO) as begun:
        server.complete(*await first_worker(server, 1), "Hi")
        assert (await begun.parse()).choices[0].message.content == "Hi"
        assert (await begun.read()).startswith(b" ")


async def test_a_slow_answer_from_a_running_worker_keeps_its_status(start, db):
    db.heartbeat("w")
    server = await start(sse_keep_alive_interval=0.01)
    body = {"model": "m", "messages": HELLO}
    response = asyncio.create_task(server.http.post("/v1/chat/completions", json=body))
    [claim] = await server.claim()
    await asyncio.wait([response], timeout=0.1)
    server.end(claim, TOO_LONG)
    assert (await response).status_code == 400

"""Streams that stand still, between a gateway and a stand-in worker in the tests' own process."""

import asyncio
import json
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import openai
import pytest

from benchmarks.stand_in.encoder import ByteEncoder
from benchmarks.stand_in.language import is_whole
from radixq_gateway import server
from radixq_shared.broker import MemoryBroker
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.settings import GatewaySettings, RequestLimits, WorkerSettings
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.pool import describe_pool
from radixq_worker.service.worker import Worker
from tests.support.servers import eventually

ENDLESS = {"model": "m", "prompt": "a", "max_tokens": 30_000, "n": 3, "stream": True}


class LossyBroker(MemoryBroker):
    def __init__(self):
        super().__init__()
        self.to_lose = {"gateway": 0, "worker": 0}

    def send(self, address, body):
        recipient = "gateway" if address.startswith("gateway-") else "worker"
        if self.to_lose[recipient]:
            self.to_lose[recipient] -= 1
        else:
            super().send(address, body)


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/radixq.db"


@asynccontextmanager
async def serving(store, broker, **worker):
    command, settings = (
        [sys.executable, "-m", "benchmarks.stand_in.engine", "0.01"],
        GatewaySettings(port=0),
    )
    async with AsyncExitStack() as stack:
        engine = stack.enter_context(closing(EngineClient(command)))
        await engine.load(Path(), WorkerSettings(**worker))
        pipeline = Pipeline(ByteEncoder(), stack.enter_context(closing(FairExecutor(1))), engine)
        pool = await describe_pool("m", "weights", {}, pipeline, store)
        await stack.enter_async_context(Worker(pool, "m", pipeline, store, broker).serving(0))
        listener = stack.enter_context(server.listen(settings))
        await stack.enter_async_context(
            server.running_gateway(listener, settings, RequestLimits(), store, broker)
        )
        yield listener.getsockname()


async def test_a_stream_that_misses_events_goes_on_before_its_job_ends(db, store):
    broker, texts = LossyBroker(), [""] * ENDLESS["n"]
    async with (
        serving(store, broker) as (host, port),
        openai.AsyncOpenAI(base_url=f"http://{host}:{port}/v1", api_key="-", timeout=30) as client,
        await client.completions.create(**ENDLESS) as stream,
    ):

        async def read_until(length):
            while min(map(len, texts)) < length:
                [choice] = (await anext(stream)).choices
                texts[choice.index] += choice.text

        await read_until(5)
        broker.to_lose = {"gateway": 10, "worker": 1}  # also the first plea to send them again
        while broker.to_lose["worker"]:
            await asyncio.wait_for(read_until(len(texts[0]) + 1), 30)
        await read_until(len(texts[0]) + 50)
        assert all(map(is_whole, texts))
        assert db.sql("SELECT status, attempts FROM jobs") == [("running", 1)]


async def test_a_job_that_waits_is_recorded_as_published(db, store):
    """Or the sweep would send it to the back of its queue."""
    async with (
        serving(store, MemoryBroker(), max_running=1) as (host, port),
        openai.AsyncOpenAI(base_url=f"http://{host}:{port}/v1", api_key="-", timeout=30) as client,
        await client.completions.create(**ENDLESS),
    ):
        waiting = asyncio.create_task(client.completions.create(**ENDLESS))
        query = "SELECT dispatch FROM jobs WHERE status = 'queued' AND confirmed"
        assert await asyncio.to_thread(eventually, lambda: db.sql(query)) == [(1,)]
        waiting.cancel()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has TCP_USER_TIMEOUT")
async def test_a_reader_who_takes_nothing_is_disconnected(db, store, monkeypatch):
    monkeypatch.setattr(server, "STALL_SECONDS", 1)
    body = json.dumps(ENDLESS).encode()
    async with serving(store, MemoryBroker()) as address:
        with socket.socket() as reader:
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            reader.connect(address)
            head = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
            reader.sendall(head % len(body) + body)
            cancelled = "SELECT 1 FROM jobs WHERE status = 'cancelled' AND completion_tokens > 0"
            await asyncio.to_thread(eventually, lambda: db.sql(cancelled), 60)

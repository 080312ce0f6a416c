"""Calls between processes, through either broker."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

import pytest

from radixq_shared.broker import MemoryBroker, RabbitBroker, calls
from radixq_shared.broker.calls import CallClient, CallServer, NoAnswer, ServerBusy


@pytest.fixture(params=["memory", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def url(request):
    return request.getfixturevalue("rabbitmq").url if request.param == "rabbitmq" else None


@pytest.fixture
async def broker(url):
    async with AsyncExitStack() as stack:
        broker = await RabbitBroker.connect(url) if url else MemoryBroker()
        stack.push_async_callback(broker.close)
        yield broker


@pytest.fixture
async def client(broker):
    client = CallClient(broker)
    await client.start()
    return client


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(calls, "KEEP_ALIVE_SECONDS", 0.05)
    monkeypatch.setattr(calls, "SILENCE_SECONDS", 0.5)


@asynccontextmanager
async def serving(broker, may_answer=None, address=None):
    async def reverse(body):
        if may_answer:
            await may_answer.wait()
        return body[::-1]

    async with CallServer(broker, address := address or uuid4().hex, reverse).serving():
        yield address


async def test_bodies_of_any_size_travel_in_pieces(broker, client, monkeypatch):
    sizes, send = [], broker.send
    monkeypatch.setattr(broker, "send", lambda to, body: (sizes.append(len(body)), send(to, body)))
    bodies = [b"", b"ab", bytes(calls.PIECE_BYTES), b"abc" * 6_000_000]  # RabbitMQ 4 takes 16 MiB
    async with serving(broker) as address:
        answers = await asyncio.gather(*(client.call(address, body) for body in bodies))
    assert answers == [body[::-1] for body in bodies]
    assert max(sizes) < calls.PIECE_BYTES + 1000


async def test_a_slow_server_is_waited_for(impatient, broker, client):
    may_answer = asyncio.Event()
    asyncio.get_running_loop().call_later(2 * calls.SILENCE_SECONDS, may_answer.set)
    async with serving(broker, may_answer) as address:
        assert await client.call(address, b"ab") == b"ba"


async def test_the_broker_keeps_nothing_for_a_server_that_is_gone(impatient, broker, client):
    async with serving(broker) as address:
        pass
    with pytest.raises(NoAnswer):
        await client.call(address, b"A secret")
    arrivals = asyncio.Queue()
    await broker.listen(address, arrivals.put_nowait, keeps=False)
    broker.send(address, b"later")
    assert await arrivals.get() == b"later"


@pytest.mark.parametrize("lost", [0, 1, 2, 3, 5])
async def test_a_lost_piece_fails_only_its_call(impatient, monkeypatch, lost):
    monkeypatch.setattr(calls, "PIECE_BYTES", 2)
    monkeypatch.setattr(calls, "MAX_CALLS", 1)
    broker, pieces = MemoryBroker(), []
    client, send = CallClient(broker), broker.send
    await client.start()

    def lossy(address, body):
        pieces.extend([body] if b"piece" in body else [])
        if b"piece" not in body or len(pieces) != lost + 1:
            send(address, body)

    broker.send = lossy
    async with serving(broker) as address:
        with pytest.raises(NoAnswer):
            await client.call(address, b"abcdef")
        assert await client.call(address, b"abcdef") == b"fedcba"


@pytest.mark.parametrize(("limit", "value"), [("MAX_CALLS", 2), ("MAX_HELD_BYTES", 5)])
async def test_a_full_server_turns_calls_away(broker, client, monkeypatch, limit, value):
    monkeypatch.setattr(calls, limit, value)
    may_answer = asyncio.Event()
    async with serving(broker, may_answer) as address:
        *held, last = [asyncio.create_task(client.call(address, b"ab")) for _ in range(3)]
        with pytest.raises(ServerBusy):
            await last
        may_answer.set()
        assert await asyncio.gather(*held) == [b"ba"] * 2
        assert await client.call(address, b"ab") == b"ba"

"""What both brokers promise, and then what only RabbitMQ must survive."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

import pytest

from radixq_shared.broker import BrokerUnavailable, Lane, MemoryBroker, RabbitBroker, Route
from radixq_shared.broker.queues import DEAD_LETTERS, inbox_queue, own_queue, work_queue
from radixq_shared.broker.session import Session, SessionDelivery


@pytest.fixture
def rabbit_url(request):
    return request.getfixturevalue("rabbitmq").url


@pytest.fixture
async def connect(rabbit_url):
    async with AsyncExitStack() as stack:

        async def connect():
            broker = await RabbitBroker.connect(rabbit_url)
            stack.push_async_callback(broker.close)
            return broker

        yield connect


@pytest.fixture(params=["memory", pytest.param("rabbitmq", marks=pytest.mark.slow)])
def broker(request):
    return request.getfixturevalue(f"{request.param}_broker")


@pytest.fixture
def memory_broker():
    return MemoryBroker()


@pytest.fixture
async def rabbitmq_broker(connect):
    return await connect()


@pytest.fixture
def route():
    return Route(f"org/{uuid4().hex}", Lane.INTERACTIVE)


class Received(asyncio.Queue):
    async def take(self, count=1):
        async with asyncio.timeout(60):
            return [await self.get() for _ in range(count)]

    async def bodies(self, count=1):
        return [delivery.body for delivery in await self.take(count)]

    async def stays_empty(self):
        await asyncio.sleep(0.3)
        return self.empty()


async def consume(broker, route, prefetch):
    received = Received()
    received.subscription = await broker.consume(route, prefetch, received.put_nowait)
    return received


async def publish(broker, route, count):
    bodies = [b"%d" % number for number in range(count)]
    for body in bodies:
        await broker.publish(route, body)
    return bodies


async def test_work_waits_for_a_consumer_and_keeps_its_order(broker, route):
    assert broker.ready
    bodies = await publish(broker, route, 5)
    assert (await broker.backlog(route), await broker.backlog(route._replace(lane=Lane.BATCH))) == (
        5,
        0,
    )
    other = await consume(broker, route._replace(lane=Lane.BATCH), 10)
    assert await (await consume(broker, route, 10)).bodies(5) == bodies
    assert await other.stays_empty()
    assert await broker.backlog(route) == 0


async def test_prefetch_bounds_what_is_unsettled(broker, route):
    received = await consume(broker, route, 2)
    await publish(broker, route, 5)
    first, second = await received.take(2)
    assert await received.stays_empty()
    first.ack()
    second.set_aside()
    assert await received.bodies(2) == [b"2", b"3"]
    assert await received.stays_empty()


async def test_a_new_consumer_takes_from_the_backlog(broker, route):
    first = await consume(broker, route, 3)
    bodies = await publish(broker, route, 6)
    second = await consume(broker, route, 3)
    assert await first.bodies(3) + await second.bodies(3) == bodies


async def test_a_cancelled_consumer_can_still_settle(broker, route):
    first = await consume(broker, route, 1)
    await publish(broker, route, 2)
    [held] = await first.take()
    await first.subscription.cancel()
    await first.subscription.cancel()
    held.ack()
    assert await first.stays_empty()
    assert await (await consume(broker, route, 5)).bodies() == [b"1"]


async def test_work_that_is_given_back_comes_again(broker, route):
    first = await consume(broker, route, 1)
    await publish(broker, route, 1)
    [delivery] = await first.take()
    await first.subscription.cancel()
    assert await delivery.is_unacked()
    delivery.give_back()
    delivery.ack()
    assert not await delivery.is_unacked()
    [again] = await (await consume(broker, route, 1)).take()
    assert (again.body, await again.is_unacked()) == (b"0", True)


async def test_a_workers_own_work_spills_if_it_is_full_or_unknown(broker, route):
    own, shared = Received(), await consume(broker, route, 5)
    await broker.consume(route, 1, own.put_nowait, route.pool)
    for body, worker in ((b"own", route.pool), (b"full", route.pool), (b"unknown", "nobody")):
        await broker.publish(route, body, worker)
    assert await own.bodies() == [b"own"]
    assert sorted(await shared.bodies(2)) == [b"full", b"unknown"]


async def test_many_publishers_at_once(broker, route):
    bodies = [b"%d" % number for number in range(300)]
    await asyncio.gather(*(broker.publish(route, body) for body in bodies))
    assert sorted(await (await consume(broker, route, 300)).bodies(300)) == sorted(bodies)


async def test_inboxes(broker, route):
    ours, theirs = Received(), Received()
    broker.send(route.pool + "-nobody", b"dropped")
    subscription = await broker.listen(route.pool, ours.put_nowait)
    await broker.listen(route.pool + "2", theirs.put_nowait)
    for body in (b"a", b"b" * 1_000_000, b"c"):
        broker.send(route.pool, body)
    assert await ours.take(3) == [b"a", b"b" * 1_000_000, b"c"]
    await subscription.cancel()
    broker.send(route.pool, b"late")
    assert await ours.stays_empty()
    assert theirs.empty()


async def test_a_closed_broker_is_not_ready(broker):
    await broker.close()
    assert not broker.ready


@pytest.mark.slow
async def test_a_lost_consumers_work_goes_to_another(connect, route):
    lost, survivor = await connect(), await connect()
    received = await consume(lost, route, 3)
    await publish(survivor, route, 3)
    done, malformed, held = await received.take(3)
    session = survivor._session
    dead_before = await session.declare(DEAD_LETTERS)
    done.ack()
    malformed.set_aside()
    await asyncio.sleep(0.3)
    await lost.close()
    held.ack()  # on a channel that is gone: it must do nothing
    again = await consume(survivor, route, 3)
    assert await again.bodies() == [b"2"]
    assert await again.stays_empty()
    assert await session.declare(DEAD_LETTERS) == dead_before + 1


@pytest.mark.slow
async def test_a_consumer_that_wakes_up_late_finds_its_work_gone(rabbitmq, connect, route):
    broker = await connect()
    await publish(broker, route, 1)
    [delivery] = await (await consume(broker, route, 1)).take()
    # This blocks the event loop, so the client has yet to read that its connections are closed.
    rabbitmq.evaluate('rabbit_networking:close_all_connections("frozen")')
    assert broker.ready
    assert not await delivery.is_unacked()


@pytest.mark.slow
async def test_a_deleted_queue_comes_back(connect, route):
    broker = await connect()
    received, session = await consume(broker, route, 1), broker._session
    await session.incoming.call(session.deliveries.queue_delete, queue=work_queue(route).name)
    await broker.publish(route, b"after")
    assert await received.bodies() == [b"after"]


@pytest.mark.slow
async def test_confirmed_work_and_subscriptions_outlive_the_server(rabbitmq, connect, route):
    broker, inbox = await connect(), Received()
    await broker.listen(route.pool, inbox.put_nowait)
    received = await consume(broker, route, 1)
    # RabbitMQ 3.10 cannot recover a quorum queue that was created just before it was killed.
    await asyncio.sleep(12)
    await publish(broker, route, 2)
    [stale] = await received.take()

    rabbitmq.kill()
    with pytest.raises(BrokerUnavailable):
        await broker.publish(route, b"refused")
    assert not broker.ready
    await asyncio.to_thread(rabbitmq.start)

    [first] = await received.take()
    stale.ack()  # its tag would mean `first` on the new channel
    assert await received.stays_empty()
    first.ack()
    # The queue may serve the new consumer before it has noticed that the old one is gone.
    assert sorted([first.body, *await received.bodies()]) == [b"0", b"1"]
    broker.send(route.pool, b"hello")
    assert await inbox.take() == [b"hello"]


@pytest.mark.slow
async def test_a_classic_queue_that_cannot_be_declared_takes_a_spare_name(connect, route):
    broker, inbox, own = await connect(), Received(), Received()
    session = broker._session
    held = await consume(broker, route, 1)
    await publish(broker, route, 1)
    [delivery] = await held.take()
    name = inbox_queue(route.pool).name  # with other arguments, it is refused like a lost queue
    await session.incoming.call(session.deliveries.queue_declare, queue=name, durable=True)
    session.names[own_queue(route, route.pool).name] = own_queue(route, route.pool).names[2]

    await broker.listen(route.pool, inbox.put_nowait)
    await broker.consume(route, 1, own.put_nowait, route.pool)
    broker.send(route.pool, b"event")
    await broker.publish(route, b"work", route.pool)
    assert (await inbox.take(), await own.bodies()) == ([b"event"], [b"work"])
    assert await delivery.is_unacked()


@pytest.mark.slow
async def test_a_queue_with_no_name_left_spares_the_other_subscriptions(connect, route):
    broker = await connect()
    session, held = broker._session, await consume(broker, route, 1)
    await publish(broker, route, 1)
    [delivery] = await held.take()
    for name in inbox_queue(route.pool).names:
        await session.incoming.call(session.deliveries.queue_declare, queue=name, durable=True)
    with pytest.raises(BrokerUnavailable, match="cannot provide the queue"):
        await broker.listen(route.pool, Received().put_nowait)
    assert await delivery.is_unacked()


@pytest.mark.slow
async def test_a_queue_that_fails_does_not_use_up_the_deliveries_of_another(
    connect, route, monkeypatch
):
    monkeypatch.setattr("radixq_shared.broker.rabbitmq.RECONNECT_SECONDS", 0.01)
    broker, sick, refusals = await connect(), route._replace(lane=Lane.BATCH), Received()
    received, subscribe = await consume(broker, route, 1), Session.subscribe
    await publish(broker, route, 1)
    await received.take()

    async def refuse(session, consumer):
        if consumer.queue != work_queue(sick):
            return await subscribe(session, consumer)
        await session.close()
        refusals.put_nowait(time.monotonic())
        raise BrokerUnavailable("It does not answer")

    await consume(broker, sick, 1)
    monkeypatch.setattr(Session, "subscribe", refuse)
    await broker._session.close()
    *_, before_last, last = await refusals.take(7)
    assert received.qsize() <= 1
    assert last - before_last > 0.3
    monkeypatch.setattr(Session, "subscribe", subscribe)
    assert await received.bodies() == [b"0"]


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("attempt", range(6))  # it is a race within RabbitMQ
async def test_a_queue_that_is_deleted_under_load_bounces_no_message(connect, route, attempt):
    worker, gateway, admin = await connect(), await connect(), await connect()
    consumers = [await worker.consume(route, 6, SessionDelivery.ack) for _ in range(3)]
    dead_letters, is_over = await admin._session.declare(DEAD_LETTERS), False

    async def repeat(action):
        while not is_over:
            with suppress(BrokerUnavailable):
                await action()
            await asyncio.sleep(0.002)

    async def add_and_cancel():
        consumer = await worker.consume(route, 6, SessionDelivery.ack)
        await asyncio.sleep(0.01)
        await consumer.cancel()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(repeat(add_and_cancel))
        tasks.create_task(repeat(lambda: gateway.publish(route, b"work")))
        await asyncio.sleep(0.2)
        session = admin._session
        await session.incoming.call(session.deliveries.queue_delete, queue=work_queue(route).name)
        await asyncio.sleep(1.5)
        is_over = True
    for consumer in consumers:
        await consumer.cancel()
    assert await admin._session.declare(DEAD_LETTERS) == dead_letters

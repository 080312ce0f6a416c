"""Faults of the RabbitMQ cluster."""

import asyncio
import time

from pika import URLParameters

from benchmarks.chaos.faults.scene import Fault, Scene, until
from benchmarks.servers import RabbitMQ
from radixq_shared.broker.amqp import Connection

# RabbitMQ 3.10 cannot recover a quorum queue that was created just before it was killed.
QUEUE_SETTLING_SECONDS = 12


async def kill_node(scene: Scene) -> None:
    await _kill(scene, [_any_node(scene)])
    await scene.linger()
    await asyncio.to_thread(scene.arena.servers.rabbitmq.start)


async def freeze_node(scene: Scene) -> None:
    node = _any_node(scene)
    node.freeze()
    try:
        await scene.linger()
    finally:
        node.thaw()


async def restart_broker(scene: Scene) -> None:
    """All its nodes at once."""
    rabbitmq = scene.arena.servers.rabbitmq
    await _kill(scene, rabbitmq.nodes)
    rabbitmq.nodes[0].force_boot()
    await asyncio.to_thread(rabbitmq.start)


async def broker_alarm(scene: Scene) -> None:
    node = _any_node(scene)
    await asyncio.to_thread(node.set_alarm, True)
    await scene.linger(scene.longest / 2)
    await asyncio.to_thread(node.set_alarm, False)


async def delete_queues(scene: Scene) -> None:
    """The fleet's work queues and inboxes, with all that is in them."""
    arena, node = scene.arena, _any_node(scene)
    names = await asyncio.to_thread(node.messages)
    connection = Connection(URLParameters(node.url))
    await connection.opened()
    channel = await connection.channel()
    for name in names:
        if arena.cluster.model in name or name.startswith(("radixq.own.", "radixq.inbox.")):
            await connection.call(channel.queue_delete, queue=name)
    await connection.close()
    arena.queues_made_at = time.monotonic() + 2


async def consumer_timeout(scene: Scene) -> None:
    """A worker joins whose channels give up on a message after a second, and jobs outlast that."""
    arena = scene.arena

    async def set_timeout(limit: int, tick: int) -> None:
        code = (
            f"rpc:multicall(application, set_env, [rabbit, consumer_timeout, {limit}]), "
            f"rpc:multicall(application, set_env, [rabbit, channel_tick_interval, {tick}])"
        )
        await asyncio.to_thread(arena.servers.rabbitmq.nodes[0].evaluate, code)

    async with arena.workers_lives:
        await set_timeout(1000, 250)
        worker = await arena.new_worker()
        try:
            await until(lambda: "Lost RabbitMQ" in worker.role.log.read_text())
        finally:
            await set_timeout(1_800_000, 60_000)
            await asyncio.to_thread(worker.role.stop)
            await worker.kill()


def _any_node(scene: Scene) -> RabbitMQ:
    return scene.draw.choice(scene.arena.servers.rabbitmq.nodes)


async def _kill(scene: Scene, nodes: list[RabbitMQ]) -> None:
    await asyncio.sleep(scene.arena.queues_made_at + QUEUE_SETTLING_SECONDS - time.monotonic())
    await asyncio.gather(*(asyncio.to_thread(node.kill) for node in nodes))


OUTAGES: list[Fault] = [freeze_node, restart_broker, broker_alarm, delete_queues]
FAULTS: list[Fault] = [kill_node, consumer_timeout, *OUTAGES]

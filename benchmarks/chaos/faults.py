"""Everything that a round does to the fleet. A fault returns once it has been lifted."""

import asyncio
import random
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil
from pika import URLParameters

from benchmarks.chaos.arena import MAX_QUEUED, Arena, Member
from benchmarks.stand_in.language import CRASH, HANG
from benchmarks.traffic import chats
from benchmarks.traffic.client import PATIENCE_SECONDS, Client
from benchmarks.traffic.records import Fate, Record
from radixq_shared.broker.amqp import Connection
from radixq_worker.service.engine_client.client import RESTART_MARGIN_SECONDS

# RabbitMQ 3.10 cannot recover a quorum queue that was created just before it was killed.
QUEUE_SETTLING_SECONDS = 12
STEP_SECONDS = 0.025  # the stand-in's
TOKENS_TO_COME = 40  # at least, in the stream under which a gateway is lost


@dataclass(frozen=True)
class Scene:
    arena: Arena
    client: Client
    draw: random.Random
    longest: float  # seconds that a freeze or a partition may last

    def worker(self) -> Member:
        return self.draw.choice(self.arena.workers)

    def gateway(self) -> Member:
        return self.draw.choice(self.arena.gateways)

    async def linger(self, most: float | None = None) -> None:
        most = most or self.longest
        await asyncio.sleep(self.draw.choice([most / 4, most]))


Fault = Callable[[Scene], Awaitable[None]]


async def kill_worker(scene: Scene) -> None:
    scene.arena.workers.remove(worker := scene.worker())
    await worker.kill()
    await scene.arena.add_worker()


async def drain_worker(scene: Scene) -> None:
    scene.arena.workers.remove(worker := scene.worker())
    await _replace_in_order(worker, scene.arena.add_worker())


async def freeze_worker(scene: Scene) -> None:
    process = scene.worker().role.process
    process.send_signal(signal.SIGSTOP)
    await scene.linger()
    process.send_signal(signal.SIGCONT)


async def cut_off_worker(scene: Scene) -> None:
    worker = scene.worker()
    links = scene.draw.choice(
        [[worker.broker], [worker.database], [worker.broker, worker.database]]
    )
    for link in links:
        link.is_whole.clear()
    await scene.linger()
    for link in links:
        link.is_whole.set()


async def kill_engine(scene: Scene) -> None:
    """As the kernel does when memory runs out."""
    await _signal_engine(scene, signal.SIGKILL)


async def hang_engine(scene: Scene) -> None:
    await _signal_engine(scene, signal.SIGSTOP)


async def crashing_request(scene: Scene) -> None:
    await _poison(scene, CRASH)


async def hanging_request(scene: Scene) -> None:
    await _poison(scene, HANG)


async def restart_broker(scene: Scene) -> None:
    arena = scene.arena
    await asyncio.sleep(arena.queues_made_at + QUEUE_SETTLING_SECONDS - time.monotonic())
    arena.rabbitmq.kill()
    await asyncio.to_thread(arena.rabbitmq.start)


async def broker_alarm(scene: Scene) -> None:
    await asyncio.to_thread(scene.arena.rabbitmq.set_alarm, True)
    await scene.linger(scene.longest / 2)
    await asyncio.to_thread(scene.arena.rabbitmq.set_alarm, False)


async def delete_queues(scene: Scene) -> None:
    """The fleet's work queues and inboxes, with all that is in them."""
    arena = scene.arena
    names = await asyncio.to_thread(arena.rabbitmq.messages)
    connection = Connection(URLParameters(arena.rabbitmq.url))
    await connection.opened()
    channel = await connection.channel()
    for name in names:
        if arena.cluster.model in name or name.startswith(("radixq.own.", "radixq.inbox.")):
            await connection.call(channel.queue_delete, queue=name)
    await connection.close()
    arena.queues_made_at = time.monotonic() + 2


async def consumer_timeout(scene: Scene) -> None:
    """A worker joins whose channels give up on a message after a second, and jobs outlast that."""

    async def set_timeout(limit: int, tick: int) -> None:
        code = (
            f"application:set_env(rabbit, consumer_timeout, {limit}), "
            f"application:set_env(rabbit, channel_tick_interval, {tick})"
        )
        await asyncio.to_thread(scene.arena.rabbitmq.evaluate, code)

    await set_timeout(1000, 250)
    worker = await scene.arena.new_worker()
    async with asyncio.timeout(90):
        while "Lost RabbitMQ" not in worker.role.log.read_text():  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    await set_timeout(1_800_000, 60_000)
    await asyncio.to_thread(worker.role.stop)
    await worker.kill()


async def restart_database(scene: Scene) -> None:
    await asyncio.to_thread(scene.arena.postgresql.stop)
    await scene.linger()
    await asyncio.to_thread(scene.arena.postgresql.start)


async def kill_gateway(scene: Scene) -> None:
    """Between commit and publish: its last messages never reach the broker."""
    gateway = scene.gateway()
    gateway.broker.is_whole.clear()
    await asyncio.sleep(1)
    await _take_out_in_mid_stream(scene, gateway)
    await gateway.kill()
    await scene.arena.add_gateway()


async def stop_gateway(scene: Scene) -> None:
    """With SIGTERM. Its drain is too short for many of the requests that are open."""
    await _take_out_in_mid_stream(scene, gateway := scene.gateway())
    await _replace_in_order(gateway, scene.arena.add_gateway())


async def kill_gateway_and_worker(scene: Scene) -> None:
    """As when their machine fails. Only SQL then has the tokens that their clients have seen.

    The worker joins for this, so that no fault of the other series is aimed at it.
    """
    worker, gateway = await scene.arena.new_worker(), scene.gateway()

    def is_on_the_worker(record: Record) -> bool:
        return str(record.job_id) in worker.role.log.read_text()

    await _take_out_in_mid_stream(scene, gateway, is_on_the_worker)
    await asyncio.gather(worker.kill(), gateway.kill())
    await scene.arena.add_gateway()


async def overload(scene: Scene) -> None:
    """Detached jobs, in bursts, until one gets a 429."""
    for _ in range(30):
        burst = (chats.detached(scene.client, 100, collect=False) for _ in range(MAX_QUEUED))
        records = await asyncio.gather(*burst)
        if any(record.error == "queue_full" for record in records):
            return
        if not any(record.job_id for record in records):  # an outage is not over yet
            await asyncio.sleep(2)
    raise RuntimeError("No request was refused, however many were waiting.")


async def slow_reader(scene: Scene) -> None:
    """It reads nothing for as long as its answer takes. A long one outgrows a gateway's buffer."""
    tokens = round(100 + 40 * scene.longest)
    while (await chats.stalled(scene.client, tokens, tokens * STEP_SECONDS)).fate == Fate.REFUSED:  # noqa: ASYNC110
        await asyncio.sleep(1)


async def _take_out_in_mid_stream(
    scene: Scene, gateway: Member, condition: Callable[[Record], bool] = lambda _: True
) -> None:
    """Send the gateway no more requests, once it is in the middle of a resumable stream."""
    url = gateway.role.url

    def is_in_mid_stream(record: Record) -> bool:
        is_open = record.is_receiving and record.gateway == url
        return is_open and record.max_tokens - len(record.texts.get(0, "")) > TOKENS_TO_COME

    async with asyncio.timeout(PATIENCE_SECONDS):
        while not any(map(condition, filter(is_in_mid_stream, scene.client.records))):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    scene.arena.gateways.remove(gateway)
    scene.arena.lost_gateways.add(url)


async def _replace_in_order(member: Member, start_another: Awaitable[None]) -> None:
    status, _ = await asyncio.gather(asyncio.to_thread(member.role.stop), start_another)
    await member.kill()
    if status:
        raise RuntimeError(f"A {member.role.name} exited with {status}; see {member.role.log}")


async def _signal_engine(scene: Scene, number: int) -> None:
    role = scene.worker().role
    while (engine := role.engine()) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    with suppress(psutil.NoSuchProcess):
        engine.send_signal(number)
    # An engine that is just restarting is given longer than one that hangs in a step.
    await asyncio.to_thread(psutil.wait_procs, [engine], 2 * RESTART_MARGIN_SECONDS)
    if engine.is_running():
        engine.kill()
        raise RuntimeError(f"A worker kept its hung engine; see {role.log}")


async def _poison(scene: Scene, marker: bytes) -> None:
    while (await chats.stream(scene.client, marker.decode())).fate == Fate.REFUSED:  # noqa: ASYNC110
        await asyncio.sleep(1)


# The two series run side by side, so that faults overlap.
OF_WORKERS: list[Fault] = [
    kill_worker,
    drain_worker,
    freeze_worker,
    cut_off_worker,
    kill_engine,
    hang_engine,
    crashing_request,
    hanging_request,
]
OF_THE_REST: list[Fault] = [
    restart_broker,
    broker_alarm,
    delete_queues,
    consumer_timeout,
    restart_database,
    kill_gateway,
    stop_gateway,
    kill_gateway_and_worker,
    overload,
    slow_reader,
]

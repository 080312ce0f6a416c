"""Faults of gateways, and of the clients that they serve."""

import asyncio
from collections.abc import Callable

from benchmarks.chaos.arena import Member
from benchmarks.chaos.faults.scene import Fault, Scene, insist, replace_in_order, until
from benchmarks.traffic import chats
from benchmarks.traffic.client import PATIENCE_SECONDS

STEP_SECONDS = 0.025  # the stand-in's
TOKENS_TO_COME = 40  # at least, in the stream under which a gateway is lost


async def kill_gateway(scene: Scene) -> None:
    """Between commit and publish: its last messages never reach the broker."""
    gateway = scene.mortal(scene.arena.gateways)
    await until(lambda: _streams(scene, gateway))
    gateway.broker.cut()
    await asyncio.sleep(1)
    if not _streams(scene, gateway):  # and none can begin while the link is cut
        gateway.broker.mend()
    await _take_out(scene, gateway)
    await gateway.kill()
    await scene.arena.add_gateway()


async def stop_gateway(scene: Scene) -> None:
    """With SIGTERM. Its drain is too short for many of the requests that are open."""
    async with scene.arena.database_or_drain:
        await _take_out(scene, gateway := scene.mortal(scene.arena.gateways))
        await replace_in_order(gateway, scene.arena.add_gateway())


async def kill_gateway_and_worker(scene: Scene) -> None:
    """As when their machine fails. Only SQL then has the tokens that their clients have seen.

    The worker joins for this, so that no fault of another series is aimed at it.
    """
    arena = scene.arena
    async with arena.workers_lives:
        worker, gateway = await arena.new_worker(), scene.mortal(arena.gateways)

        def any_on_the_worker(job_ids: list[str]) -> bool:
            log = worker.role.log.read_text()
            return any(job_id in log for job_id in job_ids)

        await _take_out(scene, gateway, any_on_the_worker)
        await asyncio.gather(worker.kill(), gateway.kill())
    await arena.add_gateway()


async def overload(scene: Scene) -> None:
    """Detached jobs, in bursts, until one gets a 429."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            size = scene.arena.max_queued
            burst = (chats.detached(scene.client, 100, collect=False) for _ in range(size))
            records = await asyncio.gather(*burst)
            if any(record.error == "queue_full" for record in records):
                return
            if not any(record.job_id for record in records):  # an outage is not over yet
                await asyncio.sleep(2)


async def slow_reader(scene: Scene) -> None:
    """It reads nothing for as long as its answer takes. A long one outgrows a gateway's buffer."""
    tokens = round(100 + 40 * scene.longest)
    await insist(lambda: chats.stalled(scene.client, tokens, tokens * STEP_SECONDS))


def _streams(scene: Scene, gateway: Member) -> list[str]:
    """The jobs of the resumable streams that it is in the middle of."""
    return [
        str(record.job_id)
        for record in scene.client.journal.open.values()
        if record.is_receiving and record.gateway == gateway.role.url
        if record.max_tokens - len(record.texts.get(0, "")) > TOKENS_TO_COME
    ]


async def _take_out(
    scene: Scene, gateway: Member, condition: Callable[[list[str]], bool] = bool
) -> None:
    """Send the gateway no more requests, once its resumable streams meet the condition."""
    await until(lambda: condition(_streams(scene, gateway)))
    scene.arena.gateways.remove(gateway)
    scene.arena.lost_gateways.add(gateway.role.url)


FAULTS: list[Fault] = [kill_gateway, stop_gateway, kill_gateway_and_worker, overload, slow_reader]

"""Faults of workers and their engines."""

import asyncio
import signal
from contextlib import suppress

import psutil

from benchmarks.chaos.faults.scene import Fault, Scene, insist, replace_in_order, until
from benchmarks.stand_in.language import CRASH, DIE, HANG
from benchmarks.traffic import hostile
from radixq_worker.service.engine_client.client import RESTART_MARGIN_SECONDS


async def kill_worker(scene: Scene) -> None:
    scene.arena.workers.remove(worker := scene.mortal(scene.arena.workers))
    await worker.kill()
    await scene.arena.add_worker()


async def drain_worker(scene: Scene) -> None:
    scene.arena.workers.remove(worker := scene.mortal(scene.arena.workers))
    await replace_in_order(worker, scene.arena.add_worker())


async def freeze_worker(scene: Scene) -> None:
    process = scene.draw.choice(scene.arena.workers).role.process
    process.send_signal(signal.SIGSTOP)
    await scene.linger()
    process.send_signal(signal.SIGCONT)


async def cut_off_worker(scene: Scene) -> None:
    worker = scene.draw.choice(scene.arena.workers)
    links = scene.draw.choice(
        [[worker.broker], [worker.database], [worker.broker, worker.database]]
    )
    for link in links:
        link.cut()
    await scene.linger()
    for link in links:
        link.mend()


async def kill_engine(scene: Scene) -> None:
    """As the kernel does when memory runs out."""
    await _signal_engine(scene, signal.SIGKILL)


async def hang_engine(scene: Scene) -> None:
    await _signal_engine(scene, signal.SIGSTOP)


async def crashing_request(scene: Scene) -> None:
    await _poison(scene, CRASH)


async def hanging_request(scene: Scene) -> None:
    await _poison(scene, HANG)


async def deadly_request(scene: Scene) -> None:
    """It kills each worker that takes it, and a supervisor replaces them."""
    arena = scene.arena
    async with arena.workers_lives, asyncio.TaskGroup() as group:
        request = group.create_task(_poison(scene, DIE))
        while not request.done():
            await asyncio.wait([request], timeout=0.1)
            for worker in [worker for worker in arena.workers[1:] if not worker.is_alive]:
                arena.workers.remove(worker)
                group.create_task(worker.kill())
                group.create_task(arena.add_worker())


async def _signal_engine(scene: Scene, number: int) -> None:
    role = scene.mortal(scene.arena.workers).role
    while (engine := role.engine()) is None:
        await until(role.engine)
    with suppress(psutil.NoSuchProcess):
        engine.send_signal(number)
    # An engine that is just restarting is given longer than one that hangs in a step.
    await asyncio.to_thread(psutil.wait_procs, [engine], 2 * RESTART_MARGIN_SECONDS)
    if engine.is_running():
        engine.kill()
        raise RuntimeError(f"A worker kept its hung engine; see {role.log}")


async def _poison(scene: Scene, marker: bytes) -> None:
    """The veteran loses the broker meanwhile, which keeps the request away from it."""
    link = scene.arena.workers[0].broker
    link.close()
    try:
        await insist(lambda: hostile.poison(scene.neighbour, marker))
    finally:
        await asyncio.to_thread(link.open)


FAULTS: list[Fault] = [
    kill_worker,
    drain_worker,
    freeze_worker,
    cut_off_worker,
    kill_engine,
    hang_engine,
    crashing_request,
    hanging_request,
    deadly_request,
]

"""Other keys that try to take more than their share. Those that kill workers are in `workers`."""

import asyncio
from collections.abc import Awaitable, Callable

from benchmarks.chaos.faults.scene import Fault, Scene, insist
from benchmarks.traffic import chats, hostile
from benchmarks.traffic.records import Record


async def huge_prompts(scene: Scene) -> None:
    await _at_once(4, lambda: hostile.huge_prompt(scene.neighbour, megabytes=15))


async def huge_bodies_at_429(scene: Scene) -> None:
    while (await chats.plain(scene.limited)).error != "rate_limit_exceeded":  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    await asyncio.gather(*(hostile.huge_prompt(scene.limited, megabytes=57) for _ in range(16)))


async def many_choices(scene: Scene) -> None:
    await _at_once(2, lambda: hostile.many_choices(scene.neighbour, round(5 * scene.longest) + 10))


async def flat_images(scene: Scene) -> None:
    await _at_once(2, lambda: hostile.flat_images(scene.neighbour))


async def _at_once(count: int, send: Callable[[], Awaitable[Record]]) -> None:
    await asyncio.gather(*(insist(send) for _ in range(count)))


FAULTS: list[Fault] = [huge_prompts, huge_bodies_at_429, many_choices, flat_images]

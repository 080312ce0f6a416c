"""What a fault has to work with."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.chaos.arena import Arena, Member
from benchmarks.traffic.client import PATIENCE_SECONDS, Client
from benchmarks.traffic.records import Fate, Record


@dataclass(frozen=True)
class Scene:
    arena: Arena
    client: Client
    # These two have keys of their own, and use only the veteran gateway.
    neighbour: Client
    limited: Client  # to one request a minute
    draw: random.Random
    longest: float  # seconds that a freeze or a partition may last

    def mortal(self, members: list[Member]) -> Member:
        """Any but the veteran."""
        return self.draw.choice(members[1:])

    async def linger(self, most: float | None = None) -> None:
        most = most or self.longest
        await asyncio.sleep(self.draw.choice([most / 4, most]))


Fault = Callable[[Scene], Awaitable[None]]


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.1)


async def insist(send: Callable[[], Awaitable[Record]]) -> None:
    """Send it until it is not refused."""
    async with asyncio.timeout(2 * PATIENCE_SECONDS):
        while (await send()).fate == Fate.REFUSED:  # noqa: ASYNC110
            await asyncio.sleep(1)


async def replace_in_order(member: Member, start_another: Awaitable[None]) -> None:
    status, _ = await asyncio.gather(asyncio.to_thread(member.role.stop), start_another)
    await member.kill()
    if status:
        raise RuntimeError(f"A {member.role.name} exited with {status}; see {member.role.log}")

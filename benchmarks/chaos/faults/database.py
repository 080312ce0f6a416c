"""Faults of PostgreSQL, its disk and its pooler."""

import asyncio
from functools import wraps

from benchmarks.chaos.faults.scene import Fault, Scene, until

RECONNECTING_SECONDS = 1


async def restart_database(scene: Scene) -> None:
    primary = scene.arena.servers.postgresql.primary
    await asyncio.to_thread(primary.stop)
    await scene.linger()
    await asyncio.to_thread(primary.start)


async def kill_primary(scene: Scene) -> None:
    await asyncio.to_thread(scene.arena.servers.postgresql.primary.stop)
    await _fail_over(scene)


async def hang_primary(scene: Scene) -> None:
    await asyncio.to_thread(scene.arena.servers.postgresql.primary.freeze)
    await _fail_over(scene)


async def restart_pooler(scene: Scene) -> None:
    pooler = scene.arena.servers.pooler
    pooler.kill()
    await scene.linger(scene.longest / 4)
    await asyncio.to_thread(pooler.start)


async def fill_disk(scene: Scene) -> None:
    """The primary's, as another program might. It stays full until a request is refused for it."""
    servers, ended = scene.arena.servers, scene.client.journal.ended
    disk, start = servers.disks[servers.postgresql.primary], len(ended)
    try:
        await asyncio.to_thread(disk.fill)
        await until(lambda: any(record.error == "disk_full" for record in ended[start:]))
        await scene.linger(scene.longest / 2)
    finally:
        await asyncio.to_thread(disk.free)


async def _fail_over(scene: Scene) -> None:
    """The pooler moves before the standby is promoted. The old primary returns as the standby."""
    servers = scene.arena.servers
    servers.pooler.point_at(servers.postgresql.standby.port)
    await scene.linger(scene.longest / 4)
    await asyncio.to_thread(servers.postgresql.promote)
    await scene.linger()
    await asyncio.to_thread(servers.postgresql.rebuild_standby)


def _between_drains(fault: Fault) -> Fault:
    @wraps(fault)
    async def inject(scene: Scene) -> None:
        async with scene.arena.database_or_drain:
            await fault(scene)
            await asyncio.sleep(RECONNECTING_SECONDS)

    return inject


OUTAGES = [
    _between_drains(fault)
    for fault in (restart_database, kill_primary, hang_primary, restart_pooler, fill_disk)
]
FAULTS = OUTAGES

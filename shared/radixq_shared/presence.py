"""Showing the fleet that a gateway, or a process that runs background tasks, is there."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from sqlalchemy import Connection

from radixq_shared import __version__
from radixq_shared.background import Background
from radixq_shared.store import Store, StoreUnavailable, processes
from radixq_shared.store.processes import Process, ProcessRole

HEARTBEAT_SECONDS = 3
# A silent database holds up neither a start nor a stop for longer than this.
PATIENCE_SECONDS = 1


@asynccontextmanager
async def present(store: Store, role: ProcessRole) -> AsyncIterator[None]:
    process = Process(uuid4().hex, role, socket.gethostname(), os.getpid(), __version__)

    async def write(operation: Callable[[Connection, Process], None], limit: float | None) -> None:
        with suppress(StoreUnavailable, TimeoutError):  # others report an outage
            await asyncio.wait_for(store.write(operation, process), limit)

    async def heartbeat() -> None:
        await write(processes.heartbeat, None)

    await write(processes.heartbeat, PATIENCE_SECONDS)
    background = Background()
    background.repeat(heartbeat, every=HEARTBEAT_SECONDS)
    try:
        yield
    finally:
        await background.close()
        await write(processes.leave, PATIENCE_SECONDS)

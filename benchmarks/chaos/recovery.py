"""Checks that the fleet has recovered once the faults are over, and has leaked nothing."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator

import httpx2

from benchmarks.chaos.arena import WORKERS, Arena
from benchmarks.traffic import chats
from benchmarks.traffic.client import Client
from benchmarks.traffic.records import Fate
from radixq_shared.broker.queues import DEAD_LETTERS

SETTLING_SECONDS = 90
_LAST_COUNT = re.compile(r"Stopping, with (\d+) jobs in (\d+) slots")


async def violations(arena: Arena, client: Client) -> list[str]:
    """The last check stops the workers."""
    return [
        *await _settled(lambda: _leaks(arena)),
        *await _idle_workers(arena, client),
        *await asyncio.to_thread(lambda: list(_unready_gateways(arena))),
        *await _leaked_slots(arena),
    ]


def leaked_slots(worker: str, log: str) -> Iterator[str]:
    """From the log of a worker that was stopped while it was idle."""
    if not (count := _LAST_COUNT.search(log)):
        yield f"{worker} did not stop in order"
    elif count.groups() != ("0", "0"):
        yield f"{worker} was idle, but counted {count[1]} jobs in {count[2]} slots"


def _leaks(arena: Arena) -> Iterator[str]:
    cluster = arena.cluster
    for row in cluster.sql("SELECT id, status FROM jobs WHERE finished_at IS NULL"):
        yield f"{row.id} is still {row.status}"
    for row in cluster.sql("SELECT id, stage FROM batches WHERE ended_at IS NULL"):
        yield f"{row.id} is still {row.stage}"
    ids = [worker.role.worker_id for worker in arena.workers]
    for row in cluster.sql("SELECT * FROM workers WHERE id = ANY(:ids)", ids=ids):
        if (row.state, row.running, row.kv_used) != ("ready", 0, 0):
            yield f"{row.id} is {row.state}: {row.running} sequences, {row.kv_used} KV slots"
    for queue, count in arena.servers.rabbitmq.messages().items():
        if count and (cluster.model in queue or queue.startswith("radixq.own.")):
            yield f"{queue} still has {count} messages"
        if queue == DEAD_LETTERS.name and count:
            reasons = dict(Counter(arena.servers.rabbitmq.deaths(queue)))
            yield f"{queue} has {count} messages: {reasons}"


async def _settled(problems: Callable[[], Iterator[str]]) -> list[str]:
    deadline = time.monotonic() + SETTLING_SECONDS
    while await asyncio.to_thread(lambda: next(problems(), None)):
        if time.monotonic() > deadline:
            return await asyncio.to_thread(lambda: list(problems()))
        await asyncio.sleep(0.5)
    return []


async def _idle_workers(arena: Arena, client: Client) -> list[str]:
    """A worker that had lost its consumers would take nothing. So fill the fleet once more.
    On a slow machine the first streams end before the last are sent, so longer ones follow."""
    ids, problems = {worker.role.worker_id for worker in arena.workers}, []
    query = f"SELECT id FROM workers WHERE running >= {arena.slots * 3 // 4}"
    count = WORKERS * arena.slots // 2
    for tokens in (80, 400):
        streams = asyncio.gather(*(chats.stream(client, tokens=tokens) for _ in range(count)))
        while not streams.done():
            ids -= {row.id for row in await asyncio.to_thread(arena.cluster.sql, query)}
            await asyncio.wait([streams], timeout=0.2)
        problems += [f"{r.tag} was {r.fate}" for r in await streams if r.fate != Fate.ANSWERED]
        if not ids:
            break
    return problems + [f"{worker} no longer fills its slots" for worker in ids]


def _unready_gateways(arena: Arena) -> Iterator[str]:
    for gateway in arena.gateways:
        try:
            httpx2.get(f"{gateway.role.url}/ready", timeout=30, trust_env=False).raise_for_status()
        except httpx2.HTTPError as error:
            yield f"the gateway at {gateway.role.url} is not ready: {error}"


async def _leaked_slots(arena: Arena) -> list[str]:
    """Only a worker knows how many slots it counts as taken, and it logs that when it stops."""
    await asyncio.sleep(2)  # a client may have its answer just before the worker lets go of the job
    roles = [worker.role for worker in arena.workers]
    await asyncio.gather(*(asyncio.to_thread(role.stop) for role in roles))
    return [leak for r in roles for leak in leaked_slots(r.worker_id, r.log.read_text())]

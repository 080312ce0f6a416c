"""One upgrade: the first release under load, the operator's steps, and the audit."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.cluster import Cluster
from benchmarks.traffic import audit, chats, responses
from benchmarks.traffic.client import Client, Kind
from benchmarks.traffic.records import Fate, Record
from benchmarks.upgrade.steps import STEPS, Operator

log = logging.getLogger(__name__)

MIX: dict[Kind, float] = {
    chats.plain: 1,
    chats.stream: 2,
    chats.detached: 1,
    chats.repeated: 1,
    chats.repeated_stream: 2,
    responses.background_stream: 2,
}
CLIENTS, CONVERSATIONS, BATCHES = 10, 6, 2  # at once
BATCH_LINES = 100  # enough for some lines to be held in SQL
PAUSE_SECONDS = 2  # of load after each step


@dataclass(frozen=True)
class Report:
    records: list[Record]
    crossings: Counter[str]  # how often work passed between the releases, in each way
    violations: list[str]


async def rehearse(release: Path, broker_url: str, database_url: str, folder: Path) -> Report:
    """`release` is the first release's source."""
    with (
        Cluster(broker_url, database_url, folder, source=release, migrate=False) as old,
        Cluster(broker_url, database_url, folder, model=old.model, migrate=False) as new,
    ):
        operator = Operator(old, new)
        await operator.start_the_first_release()
        audit.count_endings(old)
        client = Client(old.model, lambda: [each.url for each in operator.gateways], seed=0)
        try:
            await _upgrade_under_load(operator, client)
        finally:
            await client.close()
        records, crossings = client.records, _crossings(client.records, old, new)
        violations = [
            *audit.violations(records, audit.stored_jobs(new), lost_gateways=()),
            *(f"{r.tag} was refused with {r.error}" for r in records if r.fate == Fate.REFUSED),
            *_wrong_histories(records, new),
            *audit.tracebacks(new.roles),
            # The old `radixq tasks` may fail a task as it stops. The task then runs again.
            *audit.tracebacks(old.roles, until="Stopping."),
            *(f"the load had no {name}" for name, count in crossings.items() if not count),
        ]
        return Report(records, crossings, violations)


async def _upgrade_under_load(operator: Operator, client: Client) -> None:
    is_over = False

    async def send_requests() -> None:
        while not is_over:
            await client.send_any(MIX)

    async def send_batches() -> None:
        while not is_over:
            await chats.batch(client, BATCH_LINES)

    async def converse() -> None:
        """One conversation lasts through the whole upgrade."""
        previous = None
        while not is_over:
            record = await responses.turn(client, previous)
            previous = record if record.fate == Fate.ANSWERED else None
            await asyncio.sleep(0.1)

    client.use_key(operator.api_key)
    senders = [send_requests] * CLIENTS + [converse] * CONVERSATIONS + [send_batches] * BATCHES
    async with asyncio.TaskGroup() as load:
        for send in senders:
            load.create_task(send())
        await asyncio.sleep(PAUSE_SECONDS)
        for step in STEPS:
            log.info("%s, after %d requests", step.__name__, client.journal.num_accepted)
            await step(operator)
            client.use_key(operator.api_key)
            await asyncio.sleep(PAUSE_SECONDS)
        is_over = True


def _wrong_histories(records: list[Record], cluster: Cluster) -> Iterator[str]:
    for record in records:
        if record.kind == "turn" and record.fate == Fate.ANSWERED:
            messages = audit.stored_messages(cluster, str(record.job_id))
            yield from audit.history_problems(record, messages)


def _crossings(records: list[Record], old: Cluster, new: Cluster) -> Counter[str]:
    """An upgrade in which the releases never met would prove nothing."""
    old_urls = {role.url for role in old.roles if role.name == "gateway"}
    turns = Counter(
        (record.previous.gateway in old_urls, record.gateway in old_urls)
        for record in records
        if record.previous
    )
    # Only the first release's workers have no pool.
    shared_batches = new.sql("""
        SELECT batch_id FROM jobs JOIN workers ON workers.id = jobs.worker
        WHERE batch_id IS NOT NULL
        GROUP BY batch_id HAVING count(workers.pool) BETWEEN 1 AND count(*) - 1
    """)
    sharing = new.sql("SELECT id FROM jobs WHERE history_id IS NOT NULL")
    return Counter(
        {
            "turns that a new gateway continued from an old one": turns[True, False],
            "turns that an old gateway continued from a new one": turns[False, True],
            "batches that workers of both releases ran": len(shared_batches),
            "turns that refer to their history, once the old workers had gone": len(sharing),
        }
    )

"""A month of ended requests, written straight to the tables."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from radixq_shared.jobs import (
    EXPIRED,
    ChatPrompt,
    Choice,
    JobRequest,
    Message,
    Outcome,
    Sampling,
    Status,
    Usage,
)
from radixq_shared.messages import Work
from radixq_shared.store import Database, schema
from radixq_shared.store.jobs import labels, lifecycle, search_text
from radixq_shared.store.sql import codec

DAYS = 30
KEYS = [f"team-{n}" for n in range(20)]  # each is used less than the one before
RARE_MODEL = "rare"
BATCH_LINES = 50_000
_SLICE = 10_000
_REQUEST = JobRequest([ChatPrompt([Message("user", ["Is it so? " * 20])])], Sampling())
_ANSWER = Choice("It is so. " * 10, list(range(30)), None, "stop")
_DONE = Outcome(Status.COMPLETED, [_ANSWER], Usage(60, 20, 30))


def fill(database: Database, count: int, model: str, tenants: dict[str, str]) -> None:
    """Every fourth run of 50,000 is a batch, the newest among them. One job in 10,000 expired."""
    rows = _history(_real_row(database, model), count, tenants)
    content = {"request": codec.encode(_REQUEST), "metadata": "{}", "options": "{}"}
    content |= {"prompt": search_text.of_request(_REQUEST).decode(), "outcome": codec.encode(_DONE)}
    content |= {"answer": search_text.of_outcome(_DONE)}
    while some := list(islice(rows, _SLICE)):
        with database.writing() as connection:
            connection.execute(schema.jobs.insert(), some)
            contents = [content | {"job_id": row["id"]} for row in some]
            connection.execute(schema.job_contents.insert(), contents)
            for row in some[::100]:
                labels.attach(connection, row["id"], {"sample": "yes"})
    if not database.is_sqlite:  # as autovacuum would have by now
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as alone:
            alone.exec_driver_sql("VACUUM ANALYZE")


def _real_row(database: Database, model: str) -> dict[str, Any]:
    job = lifecycle.NewJob(
        id="model-row", endpoint="/v1/chat/completions", model=model, request=_REQUEST
    )
    with database.writing() as connection:
        lifecycle.accept(connection, job, "gateway")
        claim = lifecycle.claim(connection, Work(job.id, lifecycle.FIRST_DISPATCH), "worker")
        assert claim
        lifecycle.finish(connection, claim, _DONE, prefill_ms=20)
        row = connection.execute(schema.jobs.select().filter_by(id=job.id)).one()._asdict()
        connection.rollback()
    return row


def _history(row: dict[str, Any], count: int, tenants: dict[str, str]) -> Iterator[dict[str, Any]]:
    chance, end = random.Random(0), datetime.now(UTC) - timedelta(minutes=2)
    weights = [0.7**n for n in range(len(KEYS))]
    expired = {"status": Status.EXPIRED, "error_code": EXPIRED.code, "error_status": EXPIRED.status}
    for newer in reversed(range(count)):
        at = end - timedelta(days=DAYS) * newer / count
        [key] = chance.choices(KEYS, weights)
        own: dict[str, Any] = {
            "id": f"chatcmpl-{int(at.timestamp() * 1e6):013x}{chance.getrandbits(96):024x}",
            "tenant": tenants[key],
            "key_name": key,
            "day": at.date(),
            "finished_at": at + timedelta(seconds=1),
        }
        own |= dict.fromkeys(("created_at", "dispatched_at", "started_at"), at)
        if newer // BATCH_LINES % 4 == 0:
            own |= {"batch_id": f"batch_{newer // BATCH_LINES}", "lane": "batch", "rank": ""}
        if newer % 10_000 == 7:
            own |= expired
        if newer >= count - 10:
            own |= {"model": RARE_MODEL}
        yield row | own

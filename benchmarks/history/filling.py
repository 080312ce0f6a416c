"""A history of ended requests, which the database itself makes up from one real request."""

import tempfile
import time
from contextlib import closing
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, Table, insert, inspect, literal, literal_column, select, text

import radixq_migrations
from radixq_shared.ids import id_from_digest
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
from radixq_shared.store.batch.batches import Stage, Totals
from radixq_shared.store.jobs import labels, lifecycle
from radixq_shared.store.sql import codec
from radixq_shared.store.sql.clock import now

KEYS = [f"team-{n}" for n in range(20)]  # each is used less than the one before
RARE_MODEL = "rare"
RUNS = 20  # of equal length. Every fourth run is a batch, the newest among them.
BATCH_IDS = [id_from_digest("batch_", f"{RUNS - run:037x}") for run in range(0, RUNS, 4)]
END_USERS = 10_000
ENDPOINT = "/v1/chat/completions"
ANSWER = Choice("It is so. " * 10, list(range(30)), None, "stop")
_REQUEST = JobRequest([ChatPrompt([Message("user", ["Is it so? " * 20])])], Sampling())
_DONE = Outcome(Status.COMPLETED, [ANSWER], Usage(60, 20, 30))

_SPELLINGS = {
    "sqlite": {
        "numbers": "(WITH RECURSIVE up(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM up "
        "WHERE i < {0}) SELECT {0} - i AS n FROM up) AS numbers",
        "time": "strftime('%Y-%m-%d %H:%M:%f000', {}, 'unixepoch')",
        "day": "date({}, 'unixepoch')",
        "hex": "printf('%013x', CAST({} AS BIGINT)) || lower(hex(randomblob(12)))",
        "rank": "printf('z%09d', {})",
    },
    "postgresql": {
        "numbers": "generate_series(CAST({} AS BIGINT), 0, -1) AS n",
        "time": "to_timestamp({})",
        "day": "CAST(to_timestamp({}) AT TIME ZONE 'UTC' AS date)",
        "hex": "lpad(to_hex(CAST({} AS BIGINT)), 13, '0') || left(md5(random() || ''), 24)",
        "rank": "'z' || lpad(CAST({} AS text), 9, '0')",
    },
}


def fill(database: Database, count: int, days: float, model: str, tenants: dict[str, str]) -> None:
    """One job in 10,000 expired. The tables and columns that an older schema lacks are left out."""
    job, content = _real_rows(model)
    with database.writing() as connection:
        spelling = _SPELLINGS[connection.dialect.name]
        numbers = spelling["numbers"].format(count - 1)
        own = _job_columns(spelling, count, days, model, tenants)
        _insert(connection, schema.jobs, job, own, numbers)
        own = {"job_id": "id", "end_user": f"'user-' || (min_length % {END_USERS})"}
        _insert(connection, schema.job_contents, content, own, "jobs")
        _add_batches(connection, count // RUNS, tenants[KEYS[0]])
        for job_id in connection.scalars(text("SELECT id FROM jobs WHERE min_length % 100 = 0")):
            labels.attach(connection, job_id, {"sample": "yes"})
    if not database.is_sqlite:  # as autovacuum would have by now
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as alone:
            alone.exec_driver_sql("VACUUM ANALYZE")


def _real_rows(model: str) -> tuple[dict[str, Any], dict[str, Any]]:
    job = lifecycle.NewJob(id="real", endpoint=ENDPOINT, model=model, request=_REQUEST)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/radixq.db")) as scratch,
    ):
        radixq_migrations.upgrade(scratch)
        with scratch.writing() as connection:
            lifecycle.accept(connection, job, "gateway")
            claim = lifecycle.claim(connection, Work(job.id, lifecycle.FIRST_DISPATCH), "worker")
            assert claim
            lifecycle.finish(connection, claim, _DONE, prefill_ms=20)
            state = connection.execute(schema.jobs.select()).one()
            content = connection.execute(schema.job_contents.select()).one()
    return state._asdict(), content._asdict()


def _job_columns(
    spelling: dict[str, str], count: int, days: float, model: str, tenants: dict[str, str]
) -> dict[str, str]:
    """In terms of `n`, the number of newer jobs."""
    at = f"({time.time() - 2:f} - n * {days * 86_400 / count:f})"
    lines = count // RUNS
    is_line, is_expired = f"n / {lines} % 4 = 0", "n % 10000 = 7"
    batches = " ".join(f"WHEN {4 * index} THEN '{id}'" for index, id in enumerate(BATCH_IDS))
    unique = spelling["hex"].format(f"{at} * 1000000")
    return {
        "id": f"'chatcmpl-' || {unique}",
        "request_id": f"CASE WHEN NOT {is_line} THEN 'req_' || {unique} END",
        "tenant": _by_key([tenants[key] for key in KEYS]),
        "key_name": _by_key(KEYS),
        "model": f"CASE WHEN n >= {count - 10} THEN '{RARE_MODEL}' ELSE '{model}' END",
        "batch_id": f"CASE n / {lines} {batches} END",
        "lane": f"CASE WHEN {is_line} THEN 'batch' ELSE 'interactive' END",
        "rank": f"CASE WHEN {is_line} THEN {spelling['rank'].format(f'{lines} - n % {lines}')} END",
        "min_length": "n",  # which means nothing once a job has ended
        "status": f"CASE WHEN {is_expired} THEN '{Status.EXPIRED}' ELSE '{Status.COMPLETED}' END",
        "error_code": f"CASE WHEN {is_expired} THEN '{EXPIRED.code}' END",
        "error_status": f"CASE WHEN {is_expired} THEN {EXPIRED.status} END",
        **dict.fromkeys(("created_at", "dispatched_at", "started_at"), spelling["time"].format(at)),
        "finished_at": spelling["time"].format(f"{at} + 1"),
        "day": spelling["day"].format(at),
    }


def _by_key(values: list[str]) -> str:
    """Each value is taken 0.7 times as often as the one before."""
    bounds = [*accumulate(0.7**index for index in range(len(values)))]
    choices = (
        f"WHEN n * 7919 % 100003 < {round(100_003 * bound / bounds[-1])} THEN '{value}'"
        for bound, value in zip(bounds, values, strict=True)
    )
    return f"CASE {' '.join(choices)} END"


def _add_batches(connection: Connection, lines: int, tenant: str) -> None:
    counts = dict.fromkeys(("checked_bytes", "refused", "failures"), 0)
    batch = {
        **counts | dict.fromkeys(("cursor", "lines"), lines),
        "tenant": tenant,
        "endpoint": ENDPOINT,
        "input_file_id": "",
        "completion_window": "24h",
        "stage": Stage.ENDED,
        "ending": Status.COMPLETED,
        "totals": codec.encode(Totals(lines)),
        "metadata": "{}",
        "models": "[]",
        "errors": "[]",
        **dict.fromkeys(("created_at", "expires_at", "in_progress_at", "ended_at"), now()),
    }
    for id in BATCH_IDS:
        connection.execute(insert(schema.batches).values(id=id, **batch))
    if inspect(connection).has_table(schema.line_results.name):
        own = {
            "batch_id": "batch_id",
            "number": "CAST(substr(rank, 2) AS INTEGER)",
            "job_id": "id",
            "custom_id": "'row-' || min_length",
        }
        source = "(SELECT * FROM jobs WHERE batch_id IS NOT NULL) AS lines"
        _insert(connection, schema.line_results, {"size": 10}, own, source)


def _insert(
    connection: Connection, table: Table, common: dict[str, Any], own: dict[str, str], source: str
) -> None:
    """A row for each of the source's, with the values that all share and its own, given in SQL."""
    values: dict[str, Any] = {name: literal(v, table.c[name].type) for name, v in common.items()}
    values |= {name: literal_column(expression) for name, expression in own.items()}
    names = [c["name"] for c in inspect(connection).get_columns(table.name) if c["name"] in values]
    rows = select(*(values[name].label(name) for name in names)).select_from(text(source))
    connection.execute(insert(table).from_select(names, rows, include_defaults=False))

"""`python -m benchmarks.history.migration`: upgrading a million requests from schema 0010."""

import argparse
import tempfile
import threading
import time
from contextlib import closing

from sqlalchemy import Connection, text, update

import radixq_migrations
from benchmarks.history import filling
from benchmarks.servers import PostgreSQL
from radixq_gateway.dialects.openai.batches.lines import answer_line
from radixq_shared.ids import new_id
from radixq_shared.jobs import DEFAULT_TENANT
from radixq_shared.store import Database, schema
from radixq_shared.store.batch import files

PROBE_SECONDS = 0.05
_BODY = {"choices": [{"message": {"role": "assistant", "content": filling.ANSWER.text * 5}}]}


def _write_output(connection: Connection, batch_id: str) -> None:
    jobs = text("SELECT id FROM jobs WHERE batch_id = :id ORDER BY rank")
    lines = (
        b"".join(answer_line(f"line-{number}", f"row-{number}", job_id, _BODY))
        for number, job_id in enumerate(connection.scalars(jobs, {"id": batch_id}), start=1)
    )
    files.begin(connection, file_id := new_id("file-"), DEFAULT_TENANT, "", "batch_output")
    files.append(connection, file_id, b"".join(lines))
    connection.execute(update(schema.batches).filter_by(id=batch_id).values(output_file_id=file_id))


def _longest_wait(database: Database, upgrade: threading.Thread) -> float:
    """Of a write to the jobs' tables, in seconds."""
    longest = 0.0
    while upgrade.is_alive():
        start = time.perf_counter()
        with database.writing() as connection:
            connection.execute(text("UPDATE jobs SET confirmed = true WHERE id = ''"))
        longest = max(longest, time.perf_counter() - start)
        upgrade.join(PROBE_SECONDS)
    return longest


def _measure(database: Database, rows: int) -> str:
    radixq_migrations.upgrade(database, "0010")
    filling.fill(database, rows, 30, "model", dict.fromkeys(filling.KEYS, DEFAULT_TENANT))
    for batch_id in filling.BATCH_IDS:
        with database.writing() as connection:
            _write_output(connection, batch_id)
    start = time.perf_counter()
    (upgrade := threading.Thread(target=radixq_migrations.upgrade, args=[database])).start()
    wait = _longest_wait(database, upgrade)
    seconds = time.perf_counter() - start
    with database.reading() as connection:
        lines = connection.scalar(text("SELECT count(custom_id) FROM batch_results"))
    return f"{seconds:.1f} s, with {lines:,} lines recovered; writes waited up to {wait:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, PostgreSQL.running(fsync="on") as postgresql:
        urls = {"sqlite": f"sqlite:///{folder}/radixq.db", "postgresql": postgresql.new_database()}
        for kind, url in urls.items():
            with closing(Database(url)) as database:
                print(f"{kind}: {_measure(database, rows)}", flush=True)


if __name__ == "__main__":
    main()

"""The manual's SQL, run as it is printed."""

import re
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import inspect
from sqlalchemy.exc import ProgrammingError

import radixq_migrations
from radixq_shared.jobs import EXPIRED, Failure, JobRequest, Outcome, Sampling, Status, TextPrompt
from radixq_shared.store import Database
from radixq_shared.store.batch import line_results
from radixq_shared.store.batch.batch_lines import Line
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.reports import overview, read_only
from radixq_shared.store.workers import WorkerState
from tests.support.stores import Harness

ROOT = Path(__file__).parents[3]
HOW_TO = (ROOT / "docs/how-to/query-history.md").read_text()
VIEWS = (ROOT / "docs/reference/sql-views.md").read_text()
*QUERIES, (_, ROLE) = re.findall(r"^##+ ([^\n]+)\n[^#]*?```sql\n(.*?)```", HOW_TO, re.M | re.S)


def write_history(db):
    """Returns today's date."""
    midnight = db(overview.clock).replace(hour=0, minute=0, second=0, microsecond=0)

    def timed(work, queue, prefill, total, start=midnight):
        started_at, finished_at = (start + timedelta(milliseconds=ms) for ms in (queue, total))
        times = {"created_at": start, "started_at": started_at, "finished_at": finished_at}
        db.change(work, day=start.date(), prefill_ms=prefill, **times)

    for n in range(1, 21):
        timed(db.complete(id=f"job-{n}", key_name="ann"), 10 * n, 5, 40 * n)
    invoice = JobRequest([TextPrompt("Read this Invoice")], Sampling())
    names = {"request_id": "req_123", "end_user": "u-9", "metadata": {"feature": "invoices"}}
    old = db.complete(id="old", key_name="bob", request=invoice, **names)
    timed(old, 9000, 1, 9999, midnight - timedelta(days=1))
    line = db.complete(Outcome(Status.EXPIRED, error=EXPIRED), key_name="bob", batch_id="b")
    timed(line, 9000, None, 9999)
    refused = Line(1, "order-17", 0, 0, refusal=Failure(404, "model_not_found", "No such model."))
    results = [line_results.of(refused), line_results.of(Line(2, "order-18", 0, 0, line.job_id))]
    db(line_results.record, "b", results)
    overnight = db.accept(key_name="bob", batch_id="b", held=True)
    db.change(overnight, created_at=midnight - timedelta(hours=1))
    _, again = db(
        lifecycle.release, db(lifecycle.claim, db.accept(id="again", key_name="ann"), "w"), True
    )
    db(lifecycle.claim, again, "v")
    db.heartbeat("v")
    db.heartbeat("w", WorkerState.STOPPED)
    return midnight.date()


def test_the_queries_answer_their_questions(db):
    today = write_history(db)
    answers = {title: read_only.query(db.database, sql)[1] for title, sql in QUERIES}
    rates = [(str(day), *rest) for day, *rest in answers.pop("Cache hit rate, day by day")]
    assert rates == [(str(today), "m", 40), (str(today - timedelta(days=1)), "m", 40)]
    assert answers == {
        "A request, by its `x-request-id`": [("old", "completed", None, "stop", "u-9", 9999)],
        "A batch line, by its `custom_id`": [("b", 1, "failed", "No such model.", None)],
        "Why batch lines did not complete": [
            ("b", "expired", 1, EXPIRED.message),
            ("b", "model_not_found", 1, "No such model."),
        ],
        "Usage by end user and metadata": [("u-9", "invoices", 1, 12)],
        "Usage by key": [("ann", 20, 240), ("bob", 1, 0)],
        "Latency percentiles": [("m", 105, 195, 205)],
        "The slowest requests, and where their time went": [
            (f"job-{n}", 10 * n, 5, 30 * n - 5, 1, 6, 2) for n in range(20, 10, -1)
        ],
        "The share of time spent waiting for a worker": [("m", 25)],
        "Time for each token, worker by worker": [("w", 310)],
        "Failures by cause": [("expired", "expired", 1)],
        "Retried jobs": [("again", 1, "w", "crashed"), ("again", 2, "v", "running")],
        "Search in prompts": [("old", "bob", "Read this Invoice", "a\ufffdb")],
        "What is waiting or running": [("m", "ann", "running", 1), ("m", "bob", "queued", 1)],
        "Batches under way": [("b", 2, 1, 0, 1)],
        "Workers and their load": [("v", "m", "ready", 0, 4, 0)],
    }


def test_every_column_is_described(database):
    schema = inspect(database.engine)
    for view in schema.get_view_names():
        section = VIEWS.split(f"## `{view}`")[1].split("\n#")[0]
        assert [
            c["name"] for c in schema.get_columns(view) if f"`{c['name']}`" not in section
        ] == []


@pytest.mark.slow
def test_the_read_only_role_reads_the_views_and_nothing_else(postgresql):
    url = postgresql.new_database()
    with closing(Database(url)) as database:
        radixq_migrations.upgrade(database)
        write_history(Harness(database))
        with database.writing() as connection:
            connection.exec_driver_sql(ROLE)
    with closing(Database(url.replace("//radixq@", "//radixq_reader@"))) as database:
        radixq_migrations.require_current(database)
        assert all(read_only.query(database, sql)[1] for _, sql in QUERIES)
        for statement in ("SELECT * FROM webhook_endpoints", "DELETE FROM worker_status"):
            with pytest.raises(ProgrammingError, match="permission denied"):
                Harness(database).sql(statement)

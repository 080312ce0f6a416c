"""`radixq status`, and the verdict at its top."""

import json

import pytest
from typer.testing import CliRunner

from radixq.main import app
from radixq_shared.jobs import CANCELLED, INTERRUPTED, Outcome, Status
from radixq_shared.store import schema
from radixq_shared.store.batch import batches, files
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.sql.clock import now
from radixq_shared.store.workers import WorkerState


@pytest.fixture
def status(db, database_url):
    def run(*flags):
        arguments = ["status", "--database", database_url, *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run


def health(status):
    return tuple(json.loads(status("--format", "json"))["health"].values())


def end(db, *arguments, **changes):
    """A job that waited for 2 s, and ended 3 s after it was accepted."""
    work = db.complete(*arguments, **changes)
    db.change(work, created_at=now(-90), started_at=now(-88), finished_at=now(-87))


def test_an_empty_database_says_how_to_begin(status):
    assert status().startswith("Down\n  No worker is taking jobs.\n")
    assert "radixq serve" in status()


def test_a_fleet_at_work(db, status):
    db.present("gateway", "tasks")
    db.heartbeat("w1", fingerprint="0123456789ab")
    db.change(db.accept(model="[red]\x1b[2J"), created_at=now(-7200))
    db(lifecycle.claim, db.accept(), "w1")
    for _ in range(3):
        end(db, key_name="alice")
    db(files.begin, "file", "", "lines.jsonl", "batch")
    source = {"input_file_id": "file", "completion_window": "24h", "output_lifetime": None}
    new = batches.NewBatch(id="b1", tenant="", key_name="bob", endpoint="", metadata={}, **source)
    batch = db(batches.create, new, 60)
    db(lambda sql: batches.advance(sql, batch, stage=batches.Stage.RUNNING, lines=4, refused=1))

    lines = [" ".join(line.split()) for line in status().splitlines()]
    for expected in (
        "Degraded",
        "Jobs are waiting for [red]\\x1b[2J, which has no worker.",
        "[red]\\x1b[2J 0 1 2 h 0",
        "m 1 0 - 0",
        "w1 m 0123456789ab cpu ready 0/4 0% of 64",
        "gateway host 1 1.0",
        "3 0 0.01 0.1 0.0 40%",
        "start 2 s 2 s",
        "end 3 s 3 s",
        "b1 bob in_progress 1/4 25% 1",
        "alice m 3 30 40% 6",
    ):
        assert any(line.startswith(expected) for line in lines), expected
    reports = [json.loads(status("--format", "json", "--minutes", n)) for n in ("1", "5")]
    assert [report["activity"]["requests"] for report in reports] == [0, 3]


def test_a_gateway_or_tasks_that_has_gone_silent_is_missed(db, status):
    db.heartbeat("w1")
    db.present("gateway", "tasks")
    db(lambda sql: sql.execute(schema.processes.update().values(last_seen=now(-60))))
    no_tasks = "`radixq tasks` is not running, so batches, webhooks and retention wait."
    assert health(status) == ("down", ["No gateway is running.", no_tasks])
    db.present("gateway")
    assert health(status) == ("degraded", [no_tasks])


def test_what_spoils_the_verdict(db, status):
    db.present("gateway", "tasks")
    db.heartbeat("w1")
    db.heartbeat("left", WorkerState.STOPPED, "retired")
    waiting = db.accept()
    db.change(db.accept(batch_id="batch", held=True), created_at=now(-3600))
    end(db, Outcome(Status.CANCELLED, error=CANCELLED))
    assert health(status) == ("healthy", [])

    db.change(waiting, created_at=now(-60))
    db.heartbeat("w2")
    db.silence("w2", 60)
    end(db, Outcome(Status.FAILED, error=INTERRUPTED))
    verdict, (wait, *others) = health(status)
    assert (verdict, wait.startswith("A job has waited")) == ("degraded", True)
    assert others == ["Worker w2 has gone silent.", "1 of 2 recent requests failed."]

    db.heartbeat("w1", WorkerState.RESTARTING)
    assert health(status)[0] == "down"

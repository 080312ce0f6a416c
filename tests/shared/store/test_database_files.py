"""What SQLite's files show to other users of the machine, and what PostgreSQL samples."""

import os
import sqlite3
import stat
from contextlib import closing

import pytest
from sqlalchemy import text

import radixq_migrations
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Failure
from radixq_shared.store import Database
from radixq_shared.store.batch import line_results
from radixq_shared.store.batch.batch_lines import Line
from radixq_shared.store.jobs import purging
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.stores import Harness

NAMES = [f"radixq.db{end}" for end in ("", "-wal", "-shm", "-writer.lock", "-serve.lock")]


@pytest.fixture
def open_folder(tmp_path):
    umask = os.umask(0o022)
    tmp_path.chmod(0o755)
    yield tmp_path
    os.umask(umask)


def modes(folder):
    return {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}


def test_a_new_database_in_an_open_folder_is_private(open_folder):
    with closing(Database(f"sqlite:///{open_folder}/radixq.db")) as database, database.exclusive():
        radixq_migrations.upgrade(database)
        assert modes(open_folder) == dict.fromkeys(NAMES, 0o600)
    assert stat.S_IMODE(open_folder.stat().st_mode) == 0o755  # it may hold other things


def test_an_existing_database_becomes_private(open_folder):
    with closing(sqlite3.connect(open_folder / "radixq.db")) as earlier:
        earlier.executescript("PRAGMA journal_mode = WAL; CREATE TABLE kept (a)")
        for name in NAMES[3:]:
            (open_folder / name).touch()
        assert modes(open_folder) == dict.fromkeys(NAMES, 0o644)
        with closing(Database(f"sqlite:///{open_folder}/radixq.db")):
            assert modes(open_folder) == dict.fromkeys(NAMES, 0o600)


@pytest.mark.slow
def test_postgresqls_statistics_keep_no_deleted_content(postgresql):
    with closing(Database(postgresql.new_database())) as database:
        radixq_migrations.upgrade(database)
        db = Harness(database)
        names = {"metadata": {"to": "marker"}, "end_user": "marker", "client_request_id": "marker"}
        job_ids = [db.complete(batch_id="b", **names).job_id for _ in range(3)]
        failure = Failure(400, "bad", "marker")
        lines = [Line(number, "marker", 0, 0, id) for number, id in enumerate(job_ids)]
        db(line_results.record, "b", [line_results.Result(line, None, failure) for line in lines])
        db(lambda connection: connection.execute(text("ANALYZE")))
        db(purging.purge, job_ids, JOB_EVENTS_ONLY)
        samples = db.sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'public'")
    assert job_ids[0] in str(samples)
    assert "marker" not in str(samples)


def test_an_old_sqlite_is_refused_in_one_sentence(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(CommandError, match=r"has SQLite 3\.34\.1 and radixq needs 3\.35 or later"):
        Database(f"sqlite:///{tmp_path}/radixq.db")
    assert not any(tmp_path.iterdir())

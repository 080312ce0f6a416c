"""The commands of docs/how-to/back-up-and-restore.md, with jobs queued and running."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.cluster import Cluster
from tests.support.credentials import bearer
from tests.support.deployments import Deployment, embedded, run_radixq
from tests.support.forks import Fork
from tests.support.servers import eventually, find_program

GUIDE = (Path(__file__).parents[2] / "docs/how-to/back-up-and-restore.md").read_text()
DUMP, RESTORE, SWAP, BACK_UP_FILE, RESTORE_FILE, AUDIT = re.findall(r"```sh\n(.*?)```", GUIDE, re.S)
ENDLESS = 30_000  # tokens, which take the worker longer than a test may run


class Shell:
    def __init__(self, folder, programs, **variables):
        self.folder = folder
        path = os.pathsep.join(
            map(str, [Path(sys.executable).parent, programs, os.environ["PATH"]])
        )
        self.environment = os.environ | {"PATH": path} | variables

    def __call__(self, script):
        options = {"cwd": self.folder, "env": self.environment, "capture_output": True}
        done = subprocess.run(["bash", "-ec", script], text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def fleet(rabbitmq, postgresql, tmp_path):
    """One slow worker with two slots, on a database that the guide's commands know as `radixq`."""
    url = postgresql.new_database()
    with Cluster(rabbitmq.url, url, tmp_path, Fork) as cluster:
        key = run_radixq("keys", "create", "root", "--admin", "--database", url).stdout.strip()
        gateway = cluster.gateway()
        worker = cluster.worker("--step-ms", 200, "--max-running", 2).wait_until_ready()
        yield Deployment(gateway, [worker], cluster.model, cluster.database, key=key)
        assert not any("Traceback" in role.log.read_text() for role in cluster.roles)


@pytest.fixture
def follow(fleet, postgresql, tmp_path):
    programs = find_program("pg_dump", "postgresql", ["usr/lib/postgresql/*/bin"]).parent
    shell = Shell(
        tmp_path, programs, PGHOST="127.0.0.1", PGPORT=str(postgresql.port), PGUSER="radixq"
    )
    name = fleet.database.url.database
    database = re.compile(r"(?<!--owner )\bradixq(?=_|\b)(?! db| sql|\.dump)")
    return lambda script: shell(database.sub(name, script))


def submit(server, tokens, key=None):
    body = {"model": server.model, "prompt": "Hi", "max_tokens": tokens, "ignore_eos": True}
    headers = {"prefer": "respond-async"} | bearer(key or server.key)
    return server.http.post("/v1/completions", json=body, headers=headers)


def status(server, job_id):
    return server.http.get(f"/v1/jobs/{job_id}").json().get("status")


def reaches(server, job_id, wanted):
    eventually(lambda: status(server, job_id) == wanted, 90)


def cancel(server, job_id):
    server.http.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
    reaches(server, job_id, "cancelled")


def fill(server):
    """Two jobs that take the worker's slots until they are cancelled, and a short one behind."""
    running = [submit(server, ENDLESS).json()["id"] for _ in range(2)]
    for job_id in running:
        reaches(server, job_id, "running")
    return running, submit(server, 2).json()["id"]


def empty(server, running, queued):
    """After this, the worker is idle and the broker has no message."""
    for job_id in running:
        cancel(server, job_id)
    reaches(server, queued, "completed")


def assert_recovers(server, running, queued):
    for job_id in running:
        query = "SELECT 1 FROM jobs WHERE id = :id AND status = 'running' AND attempts > 1"
        eventually(lambda id=job_id, query=query: server.sql(query, id=id), 90)
    empty(server, running, queued)
    assert server.ended(queued).completion_tokens == 2
    assert server.complete("Hi", max_tokens=2).usage.completion_tokens == 2


@pytest.mark.slow
def test_a_dump_is_swapped_in_under_a_running_fleet(fleet, follow):
    leaked = fleet.radixq("keys", "create", "leaked").stdout.strip()
    running, queued = fill(fleet)
    follow(DUMP)
    empty(fleet, running, queued)
    later = fleet.complete("Hi", max_tokens=1).id
    assert fleet.radixq("keys", "revoke", "leaked").returncode == 0

    follow(RESTORE)
    assert "key.revoke" in follow(AUDIT)
    follow("createdb radixq_replaced")  # as an earlier restore leaves it
    assert "ROLLBACK" in follow(SWAP)
    reaches(fleet, later, "completed")
    follow("dropdb radixq_replaced")
    eventually(lambda: "COMMIT" in follow(SWAP), 90)  # a new connection may escape being ended
    fleet.database.engine.dispose()  # the test's own connections were ended too

    eventually(lambda: fleet.http.get(f"/v1/jobs/{later}").status_code == 404, 90)
    eventually(lambda: fleet.http.get("/v1/models", headers=bearer(leaked)).is_success, 90)
    assert_recovers(fleet, running, queued)


@pytest.mark.slow
def test_requests_can_be_retried_while_a_dump_is_restored_in_place(fleet, follow):
    running, queued = fill(fleet)
    follow(DUMP)
    empty(fleet, running, queued)

    def assert_unavailable():
        for response in (submit(fleet, 1), fleet.http.get(f"/v1/jobs/{queued}")):
            assert (response.status_code, response.headers["retry-after"]) == (503, "2")
            assert "x-should-retry" not in response.headers

    # Each step of `pg_restore --clean` by itself. A drop may lose a deadlock with the fleet.
    follow("until psql -c 'DROP SCHEMA public CASCADE; CREATE SCHEMA public' radixq; do :; done")
    assert_unavailable()
    for section in ("pre-data", "data"):
        follow(f"pg_restore --exit-on-error --section {section} --dbname radixq radixq.dump")
        assert_unavailable()
    follow("pg_restore --exit-on-error --section post-data --dbname radixq radixq.dump")
    assert_recovers(fleet, running, queued)


def test_an_sqlite_file_is_backed_up_while_it_serves(tiny_model, tmp_path):
    follow = Shell(tmp_path, find_program("sqlite3", "sqlite3").parent)
    (data := tmp_path / "data").mkdir()
    flags = "--max-running", 1
    with embedded(tiny_model("idefics3"), data, *flags) as server:
        ended = server.complete("Hi")
        engine = server.gateway.engine()
        engine.suspend()  # so that no job can end before the backup
        try:
            running = submit(server, 5).json()["id"]
            reaches(server, running, "running")
            queued = submit(server, 2).json()["id"]
            follow(BACK_UP_FILE)
        finally:
            engine.resume()
        later = server.complete("Hi")

    follow(RESTORE_FILE)
    with embedded(tiny_model("idefics3"), data, *flags) as server:
        assert [server.ended(id).completion_tokens for id in (running, queued)] == [5, 2]
        assert server.ended(running).attempts == 2
        assert (status(server, ended.id), status(server, later.id)) == ("completed", None)

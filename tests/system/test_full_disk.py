"""`radixq serve`, with its database on a 40 MB disk."""

import os
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2
import pytest

from benchmarks.small_disk import SmallDisk, database_on_small_disk
from tests.support.credentials import bearer
from tests.support.deployments import start_role
from tests.support.forks import Fork
from tests.support.servers import eventually, required

pytestmark = pytest.mark.slow

MB = 1 << 20
SECRET = b"nobody may find this. "
DETACHED = {"prefer": "respond-async"}


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request):
    """The database's URL, its disk, and how to start a process that can use it."""
    with ExitStack() as stack, required():
        if request.param == "sqlite":
            disk = stack.enter_context(SmallDisk.mounted(40))
            url = f"sqlite:///{disk.mount_point}/radixq.db"
            yield url, disk, partial(Fork, preexec_fn=disk.enter)
        else:
            server = request.getfixturevalue("postgresql")
            yield *stack.enter_context(database_on_small_disk(server, 40)), Fork


@contextmanager
def serving(model, url, folder, launch):
    flags = ["--served-model-name", "m", "--port", 0, "--device", "cpu", "--api-key", "key"]
    with (
        start_role(["serve", model, "--database", url, *flags], folder, launch) as role,
        httpx2.Client(base_url=role.url, headers=bearer("key"), timeout=60) as http,
    ):
        yield role, http
    assert "Traceback" not in role.log.read_text()


def upload(http, data):
    return http.post("/v1/files", files={"file": data})


def submit(http, **headers):
    body = {"model": "m", "prompt": "Hi", "max_tokens": 8, "ignore_eos": True}
    return http.post("/v1/completions", json=body, headers=headers)


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def readiness(http):
    response = http.get("/ready")
    return response.status_code, response.json()["disk"]


def wait_until_overwritten(url, disk):
    """SQLite does that once there is room, and holds the free pages until it has finished."""
    if url.startswith("sqlite"):
        files = [disk.path / f"radixq.db{end}" for end in ("", "-wal")]
        eventually(lambda: not any(SECRET in file.read_bytes() for file in files), 60)


def test_it_refuses_content_loses_nothing_and_recovers(place, tiny_model, tmp_path):
    url, disk, launch = place
    with serving(tiny_model("llama"), url, tmp_path, launch) as (role, http):
        small, large = (
            upload(http, SECRET * 9999 + os.urandom(size)).raise_for_status().json()["id"]
            for size in (0, 14 * MB)
        )
        ended = submit(http).raise_for_status().json()["id"]
        role.engine().suspend()
        running = submit(http, **DETACHED).raise_for_status().json()["id"]
        eventually(lambda: http.get(f"/v1/jobs/{running}").json()["status"] == "running")

        disk.fill()
        assert refusal(upload(http, os.urandom(MB))) == (503, "disk_full")
        assert readiness(http) == (503, False)
        assert refusal(submit(http)) == refusal(submit(http, **DETACHED)) == (503, "disk_full")
        role.engine().resume()
        assert http.get(f"/v1/jobs/{running}?wait=50").json()["status"] == "completed"
        for path in (f"/v1/jobs/{ended}", f"/v1/files/{small}"):
            assert http.delete(path).json()["deleted"]
        assert readiness(http) == (503, False)

        disk.free()
        eventually(lambda: readiness(http) == (200, True))
        submit(http).raise_for_status()

    disk.fill()  # while it is stopped
    with serving(tiny_model("llama"), url, tmp_path, launch) as (role, http):
        assert refusal(upload(http, os.urandom(MB))) == (503, "disk_full")
        assert http.delete(f"/v1/files/{large}").json()["deleted"]  # larger than the reserve
        eventually(lambda: readiness(http) == (200, True))
        submit(http).raise_for_status()
        wait_until_overwritten(url, disk)

        disk.free()
        too_large = SECRET.join(os.urandom(1024) for _ in range(60 * 1024))
        assert refusal(upload(http, too_large)) == (503, "disk_full")
        eventually(lambda: readiness(http) == (200, True))
        wait_until_overwritten(url, disk)
        # There is room for this only if the refused upload has left no chunks.
        last = upload(http, os.urandom(14 * MB)).raise_for_status().json()
        assert http.get("/v1/files").json()["data"] == [last]

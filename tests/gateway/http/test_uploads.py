"""Uploads, when the gateway's temporary folder is full."""

import tempfile

import pytest

from benchmarks.small_disk import SmallDisk
from tests.support.in_process import InProcess
from tests.support.servers import required


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_full_temporary_folder_refuses_only_what_needs_it(db, store, monkeypatch):
    async with InProcess.open(db, store) as server:
        with required(), SmallDisk.mounted(4) as disk:
            monkeypatch.setattr(tempfile, "tempdir", str(disk.path))

            async def refusal(size):
                response = await server.http.post("/v1/files", files={"file": bytes(size)})
                assert "temporary folder" in response.json()["error"]["message"]
                return response.status_code, response.json()["error"]["code"]

            assert await refusal(5 << 20) == (503, "disk_full")
            assert disk.free_bytes == 4 << 20
            disk.fill()
            assert await refusal(2 << 20) == (503, "disk_full")
            readiness = (await server.http.get("/ready")).json()
            assert (readiness["ready"], readiness["temporary_folder"]) == (True, False)
            await server.upload(b"a small file stays in memory")
            disk.free()
            assert (await server.http.get("/ready")).json()["temporary_folder"]
            await server.upload(bytes(2 << 20))
    assert len(db.sql("SELECT id FROM files")) == 2

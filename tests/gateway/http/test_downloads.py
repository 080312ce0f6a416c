"""A file's content, from a gateway whose database or file goes meanwhile."""

import logging

import httpx2
import pytest
from sqlalchemy.exc import OperationalError

from radixq_gateway.app import create_app
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.batch import files
from tests.support.listening import listening


async def test_a_download_that_has_begun_waits_out_an_outage(store, monkeypatch):
    data, read_range, reads = bytes(range(251)) * 10_000, files.read_range, []

    def fail_once(*arguments):
        reads.append(arguments)
        if len(reads) == 2:
            raise OperationalError(None, None, ConnectionError("it has gone"))
        return read_range(*arguments)

    monkeypatch.setattr(files, "read_range", fail_once)
    async with Gateway.open(
        GatewaySettings(), RequestLimits(), store, MemoryBroker(), True
    ) as gateway:
        transport = httpx2.ASGITransport(create_app(gateway))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
            form = {"files": {"file": ("name", data)}, "data": {"purpose": "batch"}}
            file_id = (await http.post("/v1/files", **form)).json()["id"]
            assert (await http.get(f"/v1/files/{file_id}/content")).content == data
    assert len(reads) == 4


async def test_a_download_is_cut_quietly_if_its_file_is_deleted(db, store, monkeypatch, caplog):
    read_range = files.read_range

    def delete_after_one_chunk(connection, file_id, start, size):
        if start:
            db(files.remove, file_id)
        return read_range(connection, file_id, start, size)

    monkeypatch.setattr(files, "read_range", delete_after_one_chunk)
    caplog.set_level(logging.INFO, "radixq_gateway")
    async with listening(db, store) as server:
        upload = await server.http.post("/v1/files", files={"file": bytes(3 * files.CHUNK_BYTES)})
        with pytest.raises(httpx2.RemoteProtocolError, match="without sending complete message"):
            await server.http.get(f"/v1/files/{upload.json()['id']}/content")
    [record] = [record for record in caplog.records if record.name != "httpx2"]
    assert (record.levelname, record.fields["code"]) == ("INFO", "file_deleted")

"""A file's content, from a gateway whose database comes and goes."""

import httpx2
from sqlalchemy.exc import OperationalError

from radixq_gateway.app import create_app
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.batch import files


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

"""What the requests that wait in a gateway are told when its drain ends."""

import asyncio
import logging
from collections import Counter

import pytest

from radixq_gateway import server
from radixq_shared.broker import MemoryBroker
from radixq_shared.settings import GatewaySettings, RequestLimits
from tests.support.commit_faults import CommitFaults
from tests.support.servers import eventually

BODY = b'{"model": "m", "prompt": "a"}'


async def status_of(address, path, body, length):
    reader, writer = await asyncio.open_connection(*address)
    head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\nContent-Type: %s\r\n\r\n"
    writer.write((head % (path, length, "multipart/form-data; boundary=b")).encode() + body)
    try:
        return int((await reader.read()).split()[1])
    finally:
        writer.close()


@pytest.fixture
def drain(db, store):
    """Sends the requests, stops the gateway once `is_ready`, and counts their statuses."""

    async def drain(requests, is_ready):
        db.heartbeat("w")
        settings, broker = GatewaySettings(port=0, drain_timeout=0), MemoryBroker()
        with server.listen(settings) as listener:
            async with server.running_gateway(
                listener, settings, RequestLimits(), store, broker
            ) as g:
                address = listener.getsockname()
                statuses = asyncio.gather(*(status_of(address, *each) for each in requests))
                await asyncio.to_thread(eventually, lambda: is_ready(g))
        return Counter(await statuses)

    return drain


async def test_every_queued_request_is_refused_and_leaves_no_job(db, drain):
    requests = [("/v1/completions", BODY, len(BODY))] * 300
    assert await drain(requests, lambda _: len(db.sql("SELECT id FROM jobs")) == 300) == {503: 300}
    assert db.sql("SELECT id FROM jobs") == []


async def test_uploads_are_refused(drain):
    def both_are_open(gateway):
        return gateway.metrics.registry.get_sample_value("radixq_http_requests_open") == 2

    requests = [("/v1/completions", b"{", 100), ("/v1/files", b"--b\r\n", 100)]
    assert await drain(requests, both_are_open) == {503: 2}


async def test_a_job_that_cannot_be_removed_is_not_called_refused(db, drain, monkeypatch, caplog):
    monkeypatch.setattr(server, "FAREWELL_SECONDS", 0.3)
    faults = CommitFaults(db.database)

    def goes_down(gateway):
        faults.is_down = bool(
            gateway.metrics.registry.get_sample_value("radixq_jobs_accepted_total", {"model": "m"})
        )
        return faults.is_down

    assert await drain([("/v1/completions", BODY, len(BODY))], goes_down) == {500: 1}
    assert not any(r.exc_info for r in caplog.records if r.levelno >= logging.ERROR)

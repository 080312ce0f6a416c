"""What Kubernetes does to a process before and beside its requests."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import httpx2

from radixq.flags import ignore_service_links
from radixq.roles import probes
from radixq.roles.metrics_server import serving_metrics
from radixq_shared.settings import MetricsSettings
from tests.support.servers import free_port


async def test_a_stuck_event_loop_fails_liveness(monkeypatch):
    port = free_port()

    def liveness():
        return httpx2.get(f"http://127.0.0.1:{port}/livez", timeout=60).status_code

    monkeypatch.setattr(probes, "LOOP_SECONDS", 60)
    with serving_metrics(MetricsSettings(metrics_port=port), probes.Probes()):
        assert await asyncio.to_thread(liveness) == 200
        monkeypatch.setattr(probes, "LOOP_SECONDS", 0.05)
        with ThreadPoolExecutor() as thread:
            assert thread.submit(liveness).result() == 503  # which blocks the loop
        await asyncio.sleep(0)


def test_only_the_links_to_services_are_ignored(monkeypatch):
    links = dict.fromkeys(["RADIXQ_PORT", "RADIXQ_METRICS_PORT"], "tcp://127.0.0.1:8000")
    kept = {"RADIXQ_BROKER": "tcp://127.0.0.1:5672", "REDIS_PORT": "tcp://127.0.0.1:6379"}
    monkeypatch.setattr(os, "environ", links | kept)
    ignore_service_links()
    assert os.environ == kept
    os.environ["RADIXQ_PORT"] = "9000"
    ignore_service_links()
    assert os.environ["RADIXQ_PORT"] == "9000"

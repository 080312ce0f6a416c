"""Each role's probes, through a start, outages and a stop."""

import json
import signal
import socket
from contextlib import closing

import httpx2
import pytest

from benchmarks.chaos.links import Link
from benchmarks.cluster import Cluster
from benchmarks.processes import Role
from benchmarks.servers.local import is_listening
from tests.support.deployments import ENVIRONMENT, Deployment, run_radixq, start_role
from tests.support.forks import Fork
from tests.support.observing import Scrape
from tests.support.servers import eventually, free_port, required

pytestmark = pytest.mark.slow

STARTING, READY, UNREADY = (503, 200, 503), (200, 200, 200), (200, 200, 503)


@pytest.fixture
def cluster(rabbitmq, postgresql, tmp_path):
    with Cluster(rabbitmq.url, postgresql.new_database(), tmp_path, Fork) as ours:
        yield ours


def get(port, path):
    return httpx2.get(f"http://127.0.0.1:{port}{path}", timeout=60)


def probe(port):
    return tuple(get(port, path).status_code for path in ("/startupz", "/livez", "/readyz"))


def wait_for(answers, *ports):
    eventually(lambda: all(is_listening(port) and probe(port) == answers for port in ports), 90)


def test_an_outage_or_a_drain_fails_only_readiness(cluster, tiny_model, tmp_path):
    ports = gateway_port, tasks_port, worker_port = free_port(), free_port(), free_port()
    with (
        required(),
        closing(Link(cluster.database_url, tmp_path)) as database,
        closing(Link(cluster.broker_url, tmp_path)) as broker,
    ):
        backends = "--database", database.url, "--broker", broker.url
        gateway = cluster.gateway("--port", gateway_port, *backends)
        cluster.tasks("--metrics-port", tasks_port, *backends)
        wait_for(READY, gateway_port, tasks_port)
        assert get(gateway_port, "/ready").status_code == 503  # it has no worker

        model = str(tiny_model("llama"))
        flags = "--device", "cpu", "--metrics-port", worker_port, "--drain-timeout", 600
        with start_role(["worker", model, *flags, *backends], tmp_path) as worker:
            wait_for(READY, *ports)
            database.cut()
            wait_for(UNREADY, *ports)
            database.mend()
            wait_for(READY, *ports)
            broker.close()
            wait_for(UNREADY, *ports)
            eventually(lambda: get(worker_port, "/readyz").json().get("broker") is False, 90)
            broker.open()
            wait_for(READY, *ports)

            server, engine = Deployment(gateway, [worker], model, cluster.database), worker.engine()
            engine.suspend()
            try:
                body, headers = {"model": model, "prompt": "Hi"}, {"prefer": "respond-async"}
                server.http.post("/v1/completions", json=body, headers=headers).raise_for_status()
                eventually(lambda: server.sql("SELECT id FROM jobs WHERE status = 'running'"), 90)
                worker.process.send_signal(signal.SIGTERM)
                wait_for(UNREADY, worker_port)
            finally:
                engine.kill()


def test_a_worker_is_alive_but_not_started_until_it_has_its_model(cluster, tmp_path):
    port = free_port()
    arguments = ["worker", "some/model", "--metrics-port", port, "--broker", cluster.broker_url]
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        environment = ENVIRONMENT | {
            "RADIXQ_DATABASE": cluster.database_url,
            "HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            "HF_HUB_ETAG_TIMEOUT": "600",
        }
        with Role(arguments, tmp_path / "worker.log", environment=environment):
            silent_hub.settimeout(120)
            with silent_hub.accept()[0]:
                wait_for(STARTING, port)
                paths = ("/metrics", "/health", "/ready", "/", "/anything")
                assert [get(port, path).status_code for path in paths] == [200, 200, 503, 404, 404]


def test_the_variables_of_kubernetes_services_are_not_taken_for_settings(cluster, monkeypatch):
    for service in ("RADIXQ", "RADIXQ_GATEWAY", "RADIXQ_METRICS", "RADIXQ_DATABASE"):
        monkeypatch.setenv(f"{service}_PORT", "tcp://127.0.0.1:8000")
        monkeypatch.setenv(f"{service}_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv(f"{service}_SERVICE_PORT", "8000")
    cluster.tasks().wait_until_ready()
    # `serve` has read its flags, with no --port among them, by the time that it finds this mistake.
    refusal = run_radixq("serve", "--api-server-count", 2, RADIXQ_PORT="tcp://127.0.0.1:8000")
    assert "above 1 needs --broker" in refusal.stderr


def test_status_and_metrics_miss_a_gateway_or_tasks_that_has_stopped(cluster):
    gateway, tasks, _ = cluster.gateway(), cluster.tasks(), cluster.worker()
    cluster.wait_until_ready()
    server = Deployment(gateway, [], cluster.model, cluster.database)

    def verdict():
        return json.loads(server.radixq("status", "--format", "json").stdout)["health"]["verdict"]

    def counts():
        scrape = Scrape(server.http.get("/metrics").text)
        return scrape("processes", role="gateway"), scrape("processes", role="tasks")

    eventually(lambda: (verdict(), counts()) == ("healthy", (1, 1)), 60)
    assert tasks.stop() == 0
    eventually(lambda: (verdict(), counts()) == ("degraded", (1, 0)), 60)
    assert gateway.stop() == 0
    eventually(lambda: verdict() == "down", 60)

"""`--api-server-count`: several gateway processes on one port."""

import signal
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from benchmarks.cluster import Cluster
from tests.support.deployments import Deployment, embedded, run_radixq
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

TWO = ("--api-server-count", 2)


@pytest.fixture
def cluster(rabbitmq, tmp_path):
    with Cluster(rabbitmq.url, f"sqlite:///{tmp_path}/radixq.db", tmp_path, Fork) as ours:
        yield ours
        assert not any("Traceback" in role.log.read_text() for role in ours.roles)


def gateways_of(role):
    children = psutil.Process(role.process.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def metrics_folder(gateway):
    return Path(gateway.environ()["PROMETHEUS_MULTIPROC_DIR"])


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def scrape(server):
    """On a new connection, so that any of the gateways may answer."""
    return server.http.get("/metrics", headers={"Connection": "close"}).text


def refuses_connections(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) != 0


def test_gateways_share_connections_and_metrics_and_all_drain(cluster):
    role = cluster.gateway(*TWO)
    server = Deployment(role, [], cluster.model, cluster.database)
    port, gateways = httpx2.URL(role.url).port, gateways_of(role)
    folder = metrics_folder(gateways[0])
    head = (
        "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {server.key}\r\n"
        "Content-Type: application/json\r\nContent-Length: 2\r\n\r\n"
    )
    with ExitStack() as stack:
        address = ("127.0.0.1", port)
        uploads = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(32)]
        for upload in uploads:
            upload.sendall(head.encode())
        eventually(lambda: "radixq_http_requests_open 33.0" in scrape(server))
        ports = {upload.getsockname()[1] for upload in uploads}
        shares = [
            sum(each.raddr.port in ports for each in gateway.net_connections() if each.raddr)
            for gateway in gateways
        ]
        assert (len(shares), sum(shares), all(shares)) == (2, 32, True)

        for _ in range(8):
            server.http.get("/health", headers={"Connection": "close"})
        total = 'radixq_http_requests_total{method="GET",route="/health",status="200"} 8.0'
        eventually(lambda: total in scrape(server))
        assert all(total in scrape(server) for _ in range(8))

        second = run_radixq("gateway", *TWO, "--port", port)
        assert second.stderr == f"radixq: Port {port} is in use. Choose another with --port.\n"

        # A terminal sends SIGINT to every process, and systemd SIGTERM.
        for gateway in gateways:
            gateway.send_signal(signal.SIGINT)
        gateways[0].terminate()
        role.process.send_signal(signal.SIGINT)
        eventually(lambda: refuses_connections(port))
        for upload in uploads:
            upload.sendall(b"{}")
        assert {upload.recv(12) for upload in uploads} == {b"HTTP/1.1 400"}
    assert role.process.wait(30) == 0
    assert all(map(has_ended, gateways))
    assert not folder.exists()
    assert role.log.read_text().count("radixq is serving") == 1


def test_a_killed_command_leaves_nothing_behind(cluster):
    role = cluster.gateway(*TWO).wait_until_ready()
    first, second = gateways_of(role)
    folder = metrics_folder(first)
    role.process.kill()
    eventually(lambda: has_ended(first) and has_ended(second))
    assert not folder.exists()


def test_serve_exports_its_worker_and_exits_when_a_gateway_dies(tiny_model, rabbitmq, tmp_path):
    with embedded(tiny_model("idefics3"), tmp_path, *TWO, "--broker", rabbitmq.url) as server:
        role = server.gateway
        assert server.chat(max_tokens=1).usage.completion_tokens == 1
        eventually(lambda: 'status="completed"} 1.0' in scrape(server))
        victim, other = gateways_of(role)
        victim.kill()
        assert role.process.wait(30) == 1
    assert has_ended(other)
    assert role.log.read_text().endswith(
        f"radixq: The gateway process {victim.pid} was ended by signal 9.\n"
    )


def test_serve_needs_a_broker_for_several_gateways(tmp_path):
    done = run_radixq("serve", tmp_path, *TWO, "--port", 0, "--data-dir", tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "needs --broker" in done.stderr

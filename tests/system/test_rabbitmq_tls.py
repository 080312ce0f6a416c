"""A real RabbitMQ that has a private CA's certificate, and asks its clients for theirs."""

import subprocess
from urllib.parse import quote

import pytest
from kombu import Connection

from benchmarks.cluster import Cluster
from benchmarks.servers import RabbitMQ, free_port
from benchmarks.servers.local import is_listening
from radixq_gateway.tasks.celery_transport import transport_to
from radixq_shared.broker import RabbitBroker
from radixq_shared.broker.nodes import parse_nodes
from radixq_shared.errors import CommandError
from tests.support import batches
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.servers import eventually, find_program, required

pytestmark = pytest.mark.slow

CLIENT = "certfile={0}/client.pem&keyfile={0}/client.key"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, openssl = tmp_path_factory.mktemp("tls"), find_program("openssl", "openssl")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "",
        "other-ca": "",
        "server": f"{signed} -addext subjectAltName=DNS:localhost",
        "client": signed,
    }.items():
        command = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run([openssl, *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def port(files):
    port = free_port()
    settings = {
        "listeners.ssl.1": f"127.0.0.1:{port}",
        "ssl_options.cacertfile": files / "ca.pem",
        "ssl_options.certfile": files / "server.pem",
        "ssl_options.keyfile": files / "server.key",
        "ssl_options.verify": "verify_peer",
        "ssl_options.fail_if_no_peer_cert": "true",
    }
    with required(), RabbitMQ.running(settings=settings):
        eventually(lambda: is_listening(port), 120)  # it opens after the plain port
        yield port


def test_a_fleet_runs_over_tls(files, port, tmp_path):
    url = f"amqps://localhost:{port}?cacertfile={files}/ca.pem&{CLIENT.format(files)}"
    names = {"ca_certs": "ca.pem", "certfile": "client.pem", "keyfile": "client.key"}
    in_pikas_terms = quote(repr({option: f"{files}/{name}" for option, name in names.items()}))
    with Cluster(url, f"sqlite:///{tmp_path}/radixq.db", tmp_path, Fork) as cluster:
        gateway, worker = cluster.gateway(), cluster.worker("--step-ms", 2)
        cluster.tasks("--broker", f"amqps://localhost:{port}?ssl_options={in_pikas_terms}")
        cluster.wait_until_ready()
        client = Deployment(gateway, [worker], cluster.model, cluster.database).client
        batch = batches.start(client, batches.jsonl([batches.line("one", cluster.model)]))
        assert batches.ended(client, batch).request_counts.completed == 1


async def test_the_name_to_verify_can_differ_from_the_address(files, port):
    options = f"cacertfile={files}/ca.pem&{CLIENT.format(files)}&server_name_indication=localhost"
    url = f"amqps://127.0.0.1:{port}?{options}"
    await (await RabbitBroker.connect(url)).close()
    with Connection(transport=transport_to(parse_nodes(url))) as celery:
        assert celery.connection.connected


@pytest.mark.parametrize(
    ("host", "options", "sentence", "celerys_cause"),
    [
        ("localhost", CLIENT, "certificate failed verification", "CERTIFICATE_VERIFY_FAILED"),
        (
            "localhost",
            "cacertfile={0}/other-ca.pem&" + CLIENT,
            "certificate failed verification",
            "CERTIFICATE_VERIFY_FAILED",
        ),
        ("127.0.0.1", "cacertfile={0}/ca.pem&" + CLIENT, "not valid for '127.0.0.1'", "mismatch"),
        ("localhost", "cacertfile={0}/ca.pem", "client certificate", "localhost"),
    ],
    ids=["the system's CAs", "another CA", "another host name", "no client certificate"],
)
async def test_a_failed_handshake_is_explained(files, port, host, options, sentence, celerys_cause):
    url = f"amqps://{host}:{port}?{options.format(files)}"
    with pytest.raises(CommandError, match=f"Cannot use the broker at {host}:{port}.*{sentence}"):
        await RabbitBroker.connect(url)
    celery = Connection(transport=transport_to(parse_nodes(url)))
    with pytest.raises(ConnectionError, match=celerys_cause):
        celery.transport.establish_connection()

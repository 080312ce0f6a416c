import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks.processes import Role
from radixq_shared.store import Database
from radixq_worker.text.vocabulary import Vocabulary
from tests.support.chats import picture
from tests.support.deployments import ENVIRONMENT, Deployment, embedded, fleet, run_radixq
from tests.support.engines import Reference
from tests.support.tiny_models import VOCAB_SIZE


@pytest.fixture(
    scope="session",
    params=[
        "embedded",
        pytest.param("fleet", marks=pytest.mark.slow),
        pytest.param("gpu", marks=[pytest.mark.slow, pytest.mark.gpu]),
    ],
)
def server(request, tiny_model, tmp_path_factory):
    """A tiny vision model with a context of 2,048, served in each of the ways that it can be."""
    model, folder = tiny_model("idefics3"), tmp_path_factory.mktemp(request.param)
    gateway_flags = ["--allow-private-urls", "--max-body-bytes", 2_000_000]
    if request.param == "embedded":
        deployment = embedded(model, folder, *gateway_flags)
    else:
        broker = request.getfixturevalue("rabbitmq").url
        watched = ["--metrics-port", 0, "--log-format", "json"]
        if request.param == "fleet":
            database = request.getfixturevalue("postgresql").new_database()
            deployment = fleet(
                model,
                folder,
                broker,
                database,
                watched,
                gateway_flags,
                task_flags=gateway_flags,
                launch=subprocess.Popen,  # as in production, its processes have nothing in common
            )
        else:
            flags = ["--device", "cuda", "--dtype", "float32", "--kv-cache-tokens", 50_000]
            database = f"sqlite:///{folder}/radixq.db"
            deployment = fleet(
                model, folder, broker, database, flags + watched, gateway_flags, 1, gateway_flags
            )
    with deployment as running:
        yield running
        logs = [role.log.read_text() for role in running.roles]
        assert not any("Traceback" in log for log in logs), "\n".join(logs)


@pytest.fixture(scope="session")
def guarded(tiny_model, tmp_path_factory, rabbitmq, postgresql):
    """`serve` and a second gateway, which ask for keys. This view of them has an admin's."""
    folder, url = tmp_path_factory.mktemp("guarded"), postgresql.new_database()
    key = run_radixq("keys", "create", "root", "--admin", "--database", url).stdout.strip()
    common = ["--port", 0, "--database", url, "--broker", rabbitmq.url]
    serve = ["serve", tiny_model("idefics3"), "--served-model-name", "guarded", "--device", "cpu"]
    command = [sys.executable, Path(__file__).parent.parent / "support" / "offline_radixq.py"]
    with (
        Role([*serve, *common], folder / "serve.log", command, ENVIRONMENT) as first,
        Role(["gateway", *common], folder / "gateway.log", command, ENVIRONMENT) as second,
        closing(Database(url)) as database,
    ):
        yield Deployment(first, [first], "guarded", database, (second,), key)
        logs = [role.log.read_text() for role in (first, second)]
        assert not any("Traceback" in log for log in logs), "\n".join(logs)


@pytest.fixture(scope="session")
def reference(tiny_model):
    return Reference(tiny_model("idefics3"))


@pytest.fixture(scope="session")
def token_of(reference):
    """From one byte to its token's id, as a key for `logit_bias`."""
    spellings = Vocabulary(reference.tokenizer.backend_tokenizer, VOCAB_SIZE).token_bytes
    return lambda byte: str(spellings.index(bytes([byte])))


class _Pictures(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = {"/red": (200, picture("red_circle")), "/moved": (302, b"")}.get(
            self.path, (404, b"")
        )
        self.send_response(status)
        self.send_header("Location", "/red")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def picture_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Pictures) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()

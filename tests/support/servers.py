"""Throw-away RabbitMQ and PostgreSQL servers on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest

STARTUP_SECONDS = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=20):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.05)
    return result


def find_program(program, package, patterns=()):
    """Distributions' own folders come first: the wrappers on the PATH may switch user."""
    for pattern in patterns:
        for folder in sorted(Path("/").glob(pattern), reverse=True):
            if (folder / program).exists():
                return folder / program
    if found := shutil.which(program):
        return Path(found)
    advice = f"{program} is missing. Install it with `apt-get install {package}`, or Homebrew."
    if os.environ.get("CI") == "true":
        pytest.fail(advice)
    pytest.skip(advice)


class RabbitMQ:
    def __init__(self, folder):
        self._program = find_program("rabbitmq-server", "rabbitmq-server", ["usr/lib/rabbitmq/bin"])
        self._folder = folder
        self.port, epmd_port = free_port(), str(free_port())
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}"
        (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        self._environment = os.environ | {
            "HOME": str(folder),
            "ERL_EPMD_PORT": epmd_port,
            "RABBITMQ_NODENAME": "radixq-test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        }
        epmd = find_program("epmd", "rabbitmq-server", ["usr/lib/erlang/bin"])
        self._epmd = subprocess.Popen([epmd, "-address", "127.0.0.1", "-port", epmd_port])

    def start(self):
        log = self._folder / "output.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self._program],
                env=self._environment,
                stdout=output,
                stderr=output,
                process_group=0,
            )

        def listening():
            assert self._process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        eventually(listening, STARTUP_SECONDS)

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def close(self):
        self._epmd.kill()
        self._epmd.wait()
        self.kill()


class PostgreSQL:
    def __init__(self, folder):
        patterns = ["usr/lib/postgresql/*/bin", "usr/pgsql-*/bin"]
        self._bin = find_program("initdb", "postgresql", patterns).resolve().parent
        self._folder = folder
        self._port = free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-D", "data", "-U", "radixq", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self):
        name = f"test_{uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "radixq", name)
        return f"postgresql://radixq@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    server = RabbitMQ(tmp_path_factory.mktemp("rabbitmq"))
    with ExitStack() as stack:
        stack.callback(server.close)
        server.start()
        yield server


@pytest.fixture(scope="session")
def postgresql():
    # Not under pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="radixq-postgresql-") as folder:
        server = PostgreSQL(Path(folder))
        server.start()
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'radixq.db'}"
    return request.getfixturevalue("postgresql").new_database()

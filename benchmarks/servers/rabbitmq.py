"""One RabbitMQ node."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from uuid import uuid4

import pika

from benchmarks.servers.local import free_ports, locate

STARTUP_SECONDS = 120
_LOCAL = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


class RabbitMQ:
    def __init__(self, folder: Path, prefix: Path) -> None:
        scripts = [f"{prefix}/lib/rabbitmq/{name}" for name in ("bin", "sbin")]
        self._program = locate("rabbitmq-server", "rabbitmq-server", scripts)
        self._folder = folder
        self.port, *others = free_ports(3)
        epmd_port, cluster_port = map(str, others)
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}"
        (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        self._environment = os.environ | {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "HOME": str(folder),
            "ERL_EPMD_PORT": epmd_port,
            "RABBITMQ_NODENAME": "radixq-test@localhost",
            "RABBITMQ_DIST_PORT": cluster_port,
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _LOCAL,
            # Idle schedulers would spin, on cores that everything else shares.
            "ERL_FLAGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
        }
        self._erl = locate("erl", "rabbitmq-server", [f"{prefix}/lib/erlang/bin"])
        epmd = locate("epmd", "rabbitmq-server", [f"{prefix}/lib/erlang/bin"])
        self._epmd = subprocess.Popen([epmd, "-address", "127.0.0.1", "-port", epmd_port])

    @classmethod
    @contextmanager
    def running(cls, prefix: Path = Path("/usr")) -> Iterator[Self]:
        """`prefix` is where it is installed: a conda environment, say."""
        with tempfile.TemporaryDirectory(prefix="radixq-rabbitmq-") as folder:
            server = cls(Path(folder), prefix)
            try:
                server.start()
                yield server
            finally:
                server._epmd.kill()
                server._epmd.wait()
                server.kill()

    def start(self) -> None:
        log = self._folder / "output.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self._program],
                env=self._environment,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        deadline = time.monotonic() + STARTUP_SECONDS
        while not self._is_listening():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"RabbitMQ did not start:\n{log.read_text()}")
            time.sleep(0.05)

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            while self._is_listening():  # that was only its script
                time.sleep(0.05)

    def evaluate(self, code: str) -> str:
        """Run Erlang in the server, as `rabbitmqctl eval` does with ten times the start-up."""
        node = self._environment["RABBITMQ_NODENAME"]
        script = f"erpc:call('{node}', fun() -> {code} end), halt()."
        name = f"radixq-{uuid4().hex[:8]}@localhost"
        command = [str(self._erl), "-noshell", "-hidden", *_LOCAL.split(), "-sname", name]
        done = subprocess.run(
            [*command, "-eval", script],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def version(self) -> str:
        return self.evaluate("io:put_chars(rabbit_misc:version())")

    def set_alarm(self, raised: bool) -> None:
        self.evaluate(
            f"vm_memory_monitor:set_vm_memory_high_watermark({0.0001 if raised else 0.4})"
        )

    def messages(self) -> dict[str, int]:
        """In each queue, whether waiting or unacknowledged."""
        listing = self.evaluate(
            '[io:format("~s ~p~n", [Name, Count]) || Queue <- rabbit_amqqueue:list(), '
            "{resource, _, _, Name} <- [amqqueue:get_name(Queue)], "
            "{messages, Count} <- rabbit_amqqueue:info(Queue, [messages]), is_integer(Count)]"
        )
        return {name: int(count) for name, count in map(str.split, listing.splitlines())}

    def deaths(self, queue: str) -> list[str]:
        """For each of its messages, the queues that have dead-lettered it, why and when."""
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            channel, found = connection.channel(), []
            while properties := channel.basic_get(queue)[1]:  # closing puts them all back
                deaths = (properties.headers or {}).get("x-death", ())
                found.append(", ".join("{reason} in {queue} at {time}".format(**d) for d in deaths))
        return found

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

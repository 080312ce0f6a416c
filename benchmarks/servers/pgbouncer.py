"""PgBouncer in transaction mode, with its other settings at their defaults."""

import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from benchmarks.servers.local import free_port, is_listening, locate, wait_until
from benchmarks.servers.postgresql import USER, hand_over


class PgBouncer:
    def __init__(self, folder: Path, target: int, settings: Mapping[str, object]) -> None:
        self._program = locate("pgbouncer", "pgbouncer", ["usr/sbin"])
        self._folder = folder
        self.port = free_port()
        self._settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "trust",
            "auth_file": "users",
            **settings,
        }
        hand_over(folder)
        (folder / "users").write_text('"radixq" ""\n')
        self._configure(target)

    @classmethod
    @contextmanager
    def running(cls, target: int, **settings: object) -> Iterator[Self]:
        """In front of every database of the server on the port `target`."""
        with tempfile.TemporaryDirectory(prefix="radixq-pgbouncer-") as folder:
            pooler = cls(Path(folder), target, settings)
            try:
                pooler.start()
                yield pooler
            finally:
                pooler.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def url(self, direct_url: str) -> str:
        """The way through the pooler to the same database."""
        return f"postgresql://radixq@127.0.0.1:{self.port}/{direct_url.rpartition('/')[2]}"

    def start(self) -> None:
        command = [str(self._program), "--quiet", "pgbouncer.ini"]
        self._process = subprocess.Popen(command, cwd=self._folder, user=USER)
        wait_until(lambda: is_listening(self.port))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def point_at(self, target: int) -> None:
        """As after a failover. Its clients stay connected."""
        self._configure(target)
        self._process.send_signal(signal.SIGHUP)

    def _configure(self, target: int) -> None:
        settings = "".join(f"{name} = {value}\n" for name, value in self._settings.items())
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={target}\n[pgbouncer]\n{settings}"
        )

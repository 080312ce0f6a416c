"""One PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from uuid import uuid4

from benchmarks.servers.local import free_port, locate


class PostgreSQL:
    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        patterns = ["usr/lib/postgresql/*/bin", "usr/pgsql-*/bin"]
        self._bin = locate("initdb", "postgresql", patterns).resolve().parent
        self._folder = folder
        self._settings = {"fsync": "off", **settings}
        self.port = free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-D", "data", "-U", "radixq", "-A", "trust", "-E", "UTF8", "--no-sync")

    @classmethod
    @contextmanager
    def running(cls, **settings: str) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix="radixq-postgresql-") as folder:
            server = cls(Path(folder), settings)
            server.start()
            try:
                yield server
            finally:
                server.stop()

    @property
    def pid(self) -> int:
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def start(self) -> None:
        settings = " ".join(f"-c {name}={value}" for name, value in self._settings.items())
        options = f"-h 127.0.0.1 -p {self.port} -k '' {settings}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        """Without a checkpoint, as in a crash."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self) -> str:
        name = f"test_{uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "radixq", name)
        return f"postgresql://radixq@127.0.0.1:{self.port}/{name}"

    def add_user(self, name: str) -> None:
        self._run("createuser", "-h", "127.0.0.1", "-p", str(self.port), "-U", "radixq", "-s", name)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._bin / program), *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())

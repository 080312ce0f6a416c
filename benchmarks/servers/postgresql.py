"""One PostgreSQL server."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

import psutil

from benchmarks.servers.local import free_port, locate, wait_until

USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root


class PostgreSQL:
    def __init__(
        self, folder: Path, settings: Mapping[str, str], tablespace: Path | None = None
    ) -> None:
        """It has no data until `create` or `follow`. New databases go in the `tablespace`."""
        self._tablespace = tablespace
        patterns = ["usr/lib/postgresql/*/bin", "usr/pgsql-*/bin"]
        self._bin = locate("initdb", "postgresql", patterns).resolve().parent
        self.folder = folder
        self._settings = {"fsync": "off", **settings}
        self.port = free_port()
        self._frozen: list[psutil.Process] = []
        hand_over(folder)

    @classmethod
    @contextmanager
    def running(cls, **settings: str) -> Iterator[Self]:
        with tempfile.TemporaryDirectory(prefix="radixq-postgresql-") as folder:
            server = cls(Path(folder), settings)
            server.create()
            try:
                yield server
            finally:
                server.stop()

    @property
    def pid(self) -> int:
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def create(self) -> None:
        self._run("initdb", "-D", "data", "-U", "radixq", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        if self._tablespace:
            subprocess.run(["mkdir", self._tablespace], user=USER, check=True)
            self.sql(
                f"CREATE TABLESPACE elsewhere LOCATION '{self._tablespace}'",
                "ALTER DATABASE template1 SET TABLESPACE elsewhere",
            )

    def follow(self, primary: "PostgreSQL") -> None:
        """Start as its standby, from a new copy of its data."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        if self._tablespace:
            subprocess.run(["rm", "-rf", self._tablespace], user=USER, check=True)
            options.append(f"--tablespace-mapping={primary._tablespace}={self._tablespace}")
        self._run("pg_basebackup", "-D", "data", "-d", primary._url("postgres"), *options)
        self.start()

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "-D", "data")

    def start(self) -> None:
        settings = " ".join(f"-c {name}={value}" for name, value in self._settings.items())
        options = f"-h 127.0.0.1 -p {self.port} -k '' {settings}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        """Without a checkpoint, as in a crash."""
        if not (self.folder / "data/postmaster.pid").exists():
            return
        for process in self._frozen[1:]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if self._frozen:
            self._frozen[0].send_signal(signal.SIGQUIT)
            self._frozen[0].resume()
            self._frozen = []
            wait_until(lambda: not (self.folder / "data/postmaster.pid").exists())
        else:
            self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def freeze(self) -> None:
        """Until `stop`, its connections stay open and new ones are accepted, but none answers."""
        postmaster = psutil.Process(self.pid)
        postmaster.suspend()
        self._frozen = [postmaster, *postmaster.children()]
        for process in self._frozen:
            with suppress(psutil.NoSuchProcess):
                process.suspend()

    def sql(self, *statements: str) -> str:
        """Run each by itself, and return what they print."""
        commands = [f"--command={statement}" for statement in statements]
        return self._run("psql", "-XAtq", "-vON_ERROR_STOP=1", self._url("postgres"), *commands)

    def new_database(self) -> str:
        name = f"test_{uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "radixq", name)
        return self._url(name)

    def add_user(self, name: str) -> None:
        self._run("createuser", "-h", "127.0.0.1", "-p", str(self.port), "-U", "radixq", "-s", name)

    def _url(self, database: str) -> str:
        return f"postgresql://radixq@127.0.0.1:{self.port}/{database}"

    def _run(self, program: str, *arguments: str) -> str:
        command = [str(self._bin / program), *arguments]
        done = subprocess.run(command, cwd=self.folder, user=USER, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()


def hand_over(path: Path) -> None:
    """To the user that the servers run as."""
    if USER:
        shutil.chown(path, USER)

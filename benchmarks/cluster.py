"""Real gateways and stand-in workers, as processes around one broker and one database."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from sqlalchemy import Row, text

import radixq_migrations
from benchmarks.processes import Launcher, Role
from radixq_shared.store import Database

CHECKOUT = Path(__file__).resolve().parents[1]
_PACKAGE_FOLDERS = (".", "cli", "gateway", "migrations", "shared", "worker")
_STAND_IN = (sys.executable, "-m", "benchmarks.stand_in")
_RADIXQ = (sys.executable, "-m", "radixq")


class Cluster:
    def __init__(
        self,
        broker_url: str,
        database_url: str,
        folder: Path,
        launch: Launcher = subprocess.Popen,
        model: str | None = None,
        source: Path = CHECKOUT,
        migrate: bool = True,
    ) -> None:
        """The processes run the code in `source`, and write their logs to `folder`."""
        self.model = model or f"stand-in/{uuid4().hex[:6]}"
        self.broker_url = broker_url
        self.database_url = database_url
        self.database = Database(database_url)
        self.roles: list[Role] = []  # all that were ever started
        self._folder = folder
        self._launch = launch
        self._source = source
        if migrate:
            radixq_migrations.upgrade(self.database)

    def worker(self, *flags: object, model: str | None = None) -> Role:
        return self._start(_STAND_IN, ["worker", model or self.model], flags)

    def gateway(self, *flags: object) -> Role:
        return self._start(_RADIXQ, ["gateway", "--port", 0], flags)

    def tasks(self, *flags: object) -> Role:
        return self._start(_RADIXQ, ["tasks"], flags)

    def run(self, *arguments: object) -> str:
        """Run a short radixq command, and return its output."""
        command, environment = [*_RADIXQ, *map(str, arguments)], self._environment()
        done = subprocess.run(
            command, cwd=self._folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"radixq {arguments[0]} failed:\n{done.stderr}")
        return done.stdout

    def wait_until_ready(self) -> None:
        for role in self.roles:
            role.wait_until_ready()

    def sql(self, query: str, **parameters: object) -> Sequence[Row[*tuple[Any, ...]]]:
        with self.database.reading() as connection:
            return connection.execute(text(query), parameters).all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for role in self.roles:
            role.process.kill()
            role.process.wait()
        self.database.close()

    def _start(self, command: Sequence[str], role: list[object], flags: Sequence[object]) -> Role:
        log = self._folder / f"{len(self.roles):03}-{role[0]}-{uuid4().hex[:4]}.log"
        started = Role([*role, *flags], log, command, self._environment(), self._launch)
        self.roles.append(started)
        return started

    def _environment(self) -> dict[str, str]:
        paths = [str(self._source / name) for name in _PACKAGE_FOLDERS]
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")])),
            "RADIXQ_BROKER": self.broker_url,
            "RADIXQ_DATABASE": self.database_url,
        }

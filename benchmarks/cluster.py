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
    ) -> None:
        self.model = model or f"stand-in/{uuid4().hex[:6]}"
        self.broker_url = broker_url
        self.database_url = database_url
        self.database = Database(database_url)
        self.roles: list[Role] = []  # all that were ever started
        self._folder = folder
        self._launch = launch
        radixq_migrations.upgrade(self.database)

    def worker(self, *flags: object, model: str | None = None) -> Role:
        return self._start(_STAND_IN, ["worker", model or self.model], flags)

    def gateway(self, *flags: object) -> Role:
        return self._start(_RADIXQ, ["gateway", "--port", 0], flags)

    def tasks(self, *flags: object) -> Role:
        return self._start(_RADIXQ, ["tasks"], flags)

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
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "OMP_NUM_THREADS": "1",
            "RADIXQ_BROKER": self.broker_url,
            "RADIXQ_DATABASE": self.database_url,
        }
        log = self._folder / f"{len(self.roles):03}-{role[0]}-{uuid4().hex[:4]}.log"
        self.roles.append(started := Role([*role, *flags], log, command, environment, self._launch))
        return started

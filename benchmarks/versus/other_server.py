"""The server that radixq is compared with, started from a command line."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from benchmarks.http_load import Endpoint
from benchmarks.servers import free_port
from benchmarks.servers.local import wait_until

MODEL_NAME = "benchmark"
STARTUP_SECONDS = 900


class OtherServer:
    def __init__(self, command: Sequence[str], values: dict[str, object], log: Path) -> None:
        """In `command`, `{port}`, `{name}` and each key of `values` in braces are filled in."""
        self._port, self._log = free_port(), log
        for key, value in (values | {"port": self._port, "name": MODEL_NAME}).items():
            command = [word.replace(f"{{{key}}}", str(value)) for word in command]
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, process_group=0)

    def wait_until_ready(self) -> Endpoint:
        wait_until(self._is_ready, STARTUP_SECONDS)
        return Endpoint(f"http://127.0.0.1:{self._port}", MODEL_NAME)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            time.sleep(3)  # its children give the card's memory back a little later

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise RuntimeError(f"It did not start:\n{self._log.read_text(errors='replace')}")
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self._port, 5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False

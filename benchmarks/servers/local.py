"""Programs and free ports on this machine."""

import random
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

# In turn, or a new server could get the port of one that is down for a moment.
_PORTS = cycle(random.SystemRandom().sample(range(10_000, 32_768), 10_000))


class MissingProgram(Exception):
    pass


def free_port() -> int:
    return free_ports(1)[0]


def free_ports(count: int) -> list[int]:
    """Below those that the system gives out, so they stay free while a server starts or is down."""
    ports: list[int] = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            ports.append(port)
    return ports


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"A server did not get there within {seconds} s.")
        time.sleep(0.05)


def locate(program: str, package: str, patterns: Sequence[str] = ()) -> Path:
    """Distributions' own folders come first: the wrappers on the PATH may switch user."""
    for pattern in patterns:
        for folder in sorted(Path("/").glob(pattern.lstrip("/")), reverse=True):
            if (folder / program).exists():
                return folder / program
    if found := shutil.which(program):
        return Path(found)
    raise MissingProgram(
        f"{program} is missing. Install it with `apt-get install {package}`, or Homebrew."
    )

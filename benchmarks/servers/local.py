"""Programs and free ports on this machine."""

import random
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

# Blocks of ports, below those that the system gives out.
_BLOCKS = range(10_000, 32_700, 100)


class MissingProgram(Exception):
    pass


def _own_ports() -> Iterator[int]:
    """A process claims a block, until it ends, with a UDP socket on the block's first port."""
    with ExitStack() as claims:
        for first in random.SystemRandom().sample(_BLOCKS, len(_BLOCKS)):
            claim = claims.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            try:
                claim.bind(("127.0.0.1", first))
            except OSError:
                claim.close()
            else:
                yield from range(first, first + _BLOCKS.step)


_PORTS, _TAKING = _own_ports(), threading.Lock()


def free_port() -> int:
    return free_ports(1)[0]


def free_ports(count: int) -> list[int]:
    """No other caller in any process gets them, even while their server starts or is down."""
    ports: list[int] = []
    while len(ports) < count:
        with _TAKING, suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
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

"""A stretch of network between one process and its servers, which can be cut."""

import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmarks.servers.local import free_ports, is_listening, locate, wait_until

_PORT = re.compile(r"(?<=127\.0\.0\.1:)\d+")
_SETTINGS = """\
global
    maxconn 200
    nbthread 1
    noreuseport
defaults
    mode tcp
    retries 0
    timeout connect 1h
    timeout client 1h
    timeout server 1h
"""
_PATH = "listen port{0}\n    bind 127.0.0.1:{0}\n    server far 127.0.0.1:{1}\n"


class Link:
    """An HAProxy of its own, so that its traffic costs the benchmark's process nothing."""

    def __init__(self, url: str, folder: Path) -> None:
        """To each server on loopback that `url` names. Its own `url` leads through it."""
        self._far = [int(port) for port in _PORT.findall(url)]
        self._near = free_ports(len(self._far))
        self._file = folder / f"link-{self._near[0]}.cfg"
        self.url = _PORT.sub(lambda port: str(self._near[self._far.index(int(port[0]))]), url)
        self.open()

    def open(self, ports: Sequence[int] = ()) -> None:
        """After `close`. With `ports`, the same `url` leads to other servers."""
        paths = map(_PATH.format, self._near, ports or self._far)
        self._file.write_text(_SETTINGS + "".join(paths))
        haproxy = locate("haproxy", "haproxy", ["usr/sbin"])
        self._process = subprocess.Popen([haproxy, "-q", "-db", "-f", self._file])
        wait_until(lambda: is_listening(self._near[-1]))

    def close(self) -> None:
        """What it holds is lost, and new connections are refused."""
        self._process.kill()
        self._process.wait()
        self._file.unlink(missing_ok=True)

    def cut(self) -> None:
        """Nothing passes, not even the end of a connection, as in a partition."""
        self._process.send_signal(signal.SIGSTOP)

    def mend(self) -> None:
        self._process.send_signal(signal.SIGCONT)

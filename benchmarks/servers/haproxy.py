"""HAProxy, as a TCP load balancer."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.servers.local import free_port, is_listening, locate

_CONFIGURATION = """\
global
    maxconn 1000
listen servers
    bind 127.0.0.1:{port}
    mode tcp
    balance roundrobin
    option redispatch 1
    timeout connect 2s
    timeout client 1h
    timeout server 1h
    default-server check inter 1s fall 2 rise 1
"""


@contextmanager
def balancer(ports: Sequence[int]) -> Iterator[int]:
    """Gives a port whose connections go to each of `ports` in turn, skipping any that is closed."""
    haproxy, port = locate("haproxy", "haproxy", ["usr/sbin"]), free_port()
    servers = "".join(f"    server port{each} 127.0.0.1:{each}\n" for each in ports)
    with TemporaryDirectory(prefix="radixq-haproxy-") as folder:
        configuration = Path(folder) / "haproxy.cfg"
        configuration.write_text(_CONFIGURATION.format(port=port) + servers)
        with subprocess.Popen([haproxy, "-q", "-db", "-f", configuration]) as process:
            try:
                while not is_listening(port):
                    if process.poll() is not None:
                        raise RuntimeError("HAProxy did not start")
                    time.sleep(0.02)
                yield port
            finally:
                process.kill()

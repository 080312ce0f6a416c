"""A throw-away nginx, which sets nothing but where its files go and what a test asks for."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.servers import eventually, find_program, free_port

_BUFFERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(folder, locations):
    """Yields its URL."""
    program, port = find_program("nginx", "nginx", ["/usr/sbin"]), free_port()
    (folder / "nginx.conf").write_text(f"""
        daemon off;
        master_process off;
        pid nginx.pid;
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{kind}_temp_path {kind};" for kind in _BUFFERS)}
            server {{ listen 127.0.0.1:{port}; {locations} }}
        }}""")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: _accepts(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

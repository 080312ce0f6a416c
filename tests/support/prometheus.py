"""A real Prometheus, and the rules and the dashboard that are shipped for it."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import yaml

from benchmarks.servers.local import is_listening
from tests.support.servers import eventually, find_program, free_port

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/monitoring/alerts.yaml"
DASHBOARD = ROOT / "deploy/monitoring/dashboard.json"


def program(name):
    """.ci/run unpacks Debian's package in .venv, since installing it would start a service."""
    return find_program(name, "prometheus", [str(ROOT / ".venv/prometheus/usr/bin")])


@contextmanager
def scraping(targets, folder):
    """Yields a function that calls its API."""
    configuration = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(configuration))
    port = free_port()
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--log.level=warn"]
    command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    with (
        subprocess.Popen(command, cwd=folder) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http,
    ):

        def api(path, **query):
            response = http.get(f"/api/v1/{path}", params=query)
            assert response.is_success, response.text
            return response.json()["data"]

        try:
            eventually(lambda: is_listening(port) and http.get("/-/ready").is_success, 60)
            yield api
        finally:
            process.kill()

"""The start prints a link with the admin token, and the log never has the token."""

import re
import subprocess
import sys

import httpx2
import pytest

from benchmarks.processes import Role
from tests.support.credentials import admin_token, bearer
from tests.support.deployments import ENVIRONMENT

pytestmark = pytest.mark.slow


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.fixture
def arguments(database, database_url, rabbitmq):
    return ["gateway", "--port", "0", "--database", database_url, "--broker", rabbitmq.url]


def test_the_link_goes_to_standard_output_and_not_to_the_log(arguments):
    command = [sys.executable, "-m", "radixq", *arguments, "--log-level", "debug"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, env=ENVIRONMENT) as gateway:
        try:
            line = next(line for line in gateway.stdout if "/console" in line)
            url, token = re.search(r"(\S+)/console#token=(\S+)", line).groups()
            assert httpx2.get(f"{url}/v1/jobs", headers=bearer(token)).status_code == 200
            assert httpx2.get(f"{url}/v1/jobs").status_code == 401
        finally:
            gateway.terminate()
        assert token not in gateway.stderr.read()


@pytest.mark.parametrize(("log_format", "mode"), [("json", 0o600), ("text", 0o644)])
def test_a_json_log_or_a_public_file_says_how_to_get_the_token(
    arguments, database, tmp_path, log_format, mode
):
    (log := tmp_path / "output").touch()
    log.chmod(mode)
    with Role([*arguments, "--log-format", log_format], log, environment=ENVIRONMENT) as gateway:
        gateway.wait_until_ready()
    assert "`radixq token`" in log.read_text()
    assert admin_token(database) not in log.read_text()

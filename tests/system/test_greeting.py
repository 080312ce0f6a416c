"""The start prints a link with the admin token, and the log never has the token."""

import re
import subprocess
import sys

import httpx2
import pytest

from tests.support.credentials import admin_token, bearer
from tests.support.deployments import ENVIRONMENT, start_role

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


def test_a_json_log_says_how_to_get_the_token(arguments, database, tmp_path):
    with start_role([*arguments, "--log-format", "json"], tmp_path) as gateway:
        log = gateway.wait_until_ready().log.read_text()
    assert "`radixq token`" in log
    assert admin_token(database) not in log

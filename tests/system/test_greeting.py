"""The admin token at the start: a terminal gets a link, and a log gets no token."""

import os
import pty
import re
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from tests.support.credentials import admin_token, bearer
from tests.support.deployments import ENVIRONMENT

pytestmark = pytest.mark.slow


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'radixq.db'}"


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_terminal_gets_the_link_unless_it_is_a_json_log(
    log_format, database, database_url, rabbitmq
):
    flags = ["--database", database_url, "--broker", rabbitmq.url, "--log-format", log_format]
    command = [sys.executable, "-m", "radixq", "gateway", "--port", "0", *flags]
    screen, terminal = pty.openpty()
    gateway = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=ENVIRONMENT)
    os.close(terminal)
    with closing(os.fdopen(screen)) as lines, gateway:
        try:
            line = next(line for line in lines if "/console" in line)
            if log_format == "json":
                assert "radixq token" in line
                assert admin_token(database) not in line
            else:
                url, token = re.search(r"(\S+)/console#token=(\S+)", line).groups()
                assert httpx2.get(f"{url}/v1/jobs", headers=bearer(token)).status_code == 200
                assert httpx2.get(f"{url}/v1/jobs").status_code == 401
        finally:
            gateway.kill()


def test_a_log_says_how_to_get_the_token_and_never_holds_it(server):
    assert server.radixq("token").stdout == f"{server.key}\n"
    server.elsewhere.http.get("/v1/jobs").raise_for_status()
    assert "`radixq token`" in server.gateway.log.read_text()
    assert not any(server.key in role.log.read_text() for role in server.roles)

"""A role exits when one of its threads or essential tasks is killed."""

import signal
import sys

import pytest

from benchmarks.processes import Role
from tests.support.deployments import ENVIRONMENT, run_radixq
from tests.support.forks import Fork

pytestmark = pytest.mark.slow

MORTAL = (sys.executable, "-m", "tests.support.mortal_radixq")
PARTS = [
    ("gateway", "store-write"),
    ("gateway", "store-scrub"),
    ("gateway", "HTTP server"),
    ("gateway", "BacklogPublisher.run"),
    ("tasks", "TaskRunner.handing_out"),
    ("tasks", "celery"),  # Celery catches what kills it, and returns
    ("worker", "serve_forever"),  # the metrics' server
    ("serve", "engine watchdog"),
]


@pytest.fixture(scope="module")
def roles(rabbitmq, tiny_model, tmp_path_factory):
    """They all start at once, and so they die at once too."""
    folder, model = tmp_path_factory.mktemp("dead-parts"), [tiny_model("llama"), "--device", "cpu"]
    assert run_radixq("db", "upgrade", "--data-dir", folder).returncode == 0
    flags = {
        "gateway": ["--port", 0],
        "tasks": [],
        "worker": [*model, "--metrics-port", 0],
        "serve": [*model, "--port", 0],
    }
    started = {}
    try:
        for index, (role, part) in enumerate(PARTS):
            arguments = [role, *flags[role], "--broker", rabbitmq.url, "--data-dir", folder]
            log, environment = folder / f"{index}.log", ENVIRONMENT | {"VICTIM": part}
            started[part] = Role(arguments, log, MORTAL, environment, Fork)
        for each in started.values():
            each.wait_until_ready().process.send_signal(signal.SIGUSR1)
        yield started
    finally:
        for each in started.values():
            each.process.kill()


@pytest.mark.parametrize("part", [part for _, part in PARTS])
def test_a_role_exits_and_names_the_part_that_died(roles, part):
    assert roles[part].process.wait(60) == 1
    [line] = [each for each in roles[part].log.read_text().splitlines() if "has died" in each]
    assert part in line

"""The Compose file's own commands and health checks, as processes. No Docker engine is needed."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import openai
import pytest
import yaml

from benchmarks.processes import Role
from radixq_gateway.server import FAREWELL_SECONDS
from radixq_shared.settings import GatewaySettings, WorkerSettings
from radixq_shared.store import Database
from tests.support.deployments import ENVIRONMENT
from tests.support.servers import find_program, free_port

DOCKER = Path(__file__).parents[2] / "docker"
COMPOSE = (DOCKER / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE.replace("$$", "$"))["services"]


def test_no_password_has_a_default():
    assert set(re.findall(r"\$\{\w*PASSWORD(..)", COMPOSE)) == {":?"}


def test_a_service_is_not_killed_before_its_drain_has_ended():
    def grace(name):
        return int(SERVICES[name]["stop_grace_period"].removesuffix("s"))

    assert grace("gateway") > GatewaySettings().drain_timeout + FAREWELL_SECONDS
    assert grace("worker") > WorkerSettings().drain_timeout


@pytest.mark.slow
def test_the_services_start_turn_healthy_and_answer(tiny_model, rabbitmq, postgresql, tmp_path):
    port, model = free_port(), str(tiny_model("llama"))
    ours = {
        "RADIXQ_BROKER": rabbitmq.url,
        "RADIXQ_DATABASE": postgresql.new_database(),
        "RADIXQ_MODEL": model,
        "HF_TOKEN": "",
        "RADIXQ_LOG_FORMAT": "json",
        "RADIXQ_METRICS_HOST": "127.0.0.1",
        "RADIXQ_METRICS_PORT": "0",
    }

    def environment(name):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        given = {variable: ours[variable] for variable in SERVICES[name]["environment"]}
        return ENVIRONMENT | given | {"PATH": path, "RADIXQ_PORT": str(port)}

    def run(name, *command):
        return subprocess.run(command, env=environment(name), capture_output=True, text=True)

    def is_healthy(name):
        _, *command = SERVICES[name]["healthcheck"]["test"]
        ports = {"8000": port, "5672": rabbitmq.port}
        command = [re.sub("8000|5672", lambda m: str(ports[m[0]]), word) for word in command]
        return run("migrate", *command).returncode == 0

    assert is_healthy("rabbitmq")
    assert run("migrate", "radixq", *SERVICES["migrate"]["command"]).returncode == 0
    key = run("migrate", "radixq", "keys", "create", "admin", "--admin").stdout.strip()
    assert not is_healthy("gateway")
    assert not is_healthy("worker")
    with ExitStack() as stack:
        roles = [
            stack.enter_context(
                Role(SERVICES[name]["command"], tmp_path / name, ["radixq"], environment(name))
            )
            for name in ("gateway", "tasks", "worker")
        ]
        for role in roles:
            role.wait_until_ready()
        assert is_healthy("gateway")
        assert is_healthy("worker")
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key)
        assert client.completions.create(model=model, prompt="Hello", max_tokens=1).choices
        for role in roles:  # the engine's lines too
            assert all(map(json.loads, role.log.read_text().split("\n")[:-1]))

        worker = roles[-1].process
        worker.kill()
        worker.wait()
        with closing(Database(ours["RADIXQ_DATABASE"])) as database, database.writing() as sql:
            sql.exec_driver_sql("UPDATE workers SET last_seen = last_seen - interval '15 seconds'")
        assert not is_healthy("worker")


def test_replicas_take_a_gpu_each(tmp_path):
    find_program("flock", "util-linux")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "GPU_LOCKS": tmp_path}
    command = [DOCKER / "on-free-gpu", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:

        def start():
            replica = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            return replica, replica.stdout.readline().strip()

        (first, a), (_, b), (third, _) = start(), start(), start()
        assert (a, b, third.wait()) == ("GPU-a", "GPU-b", 1)
        first.communicate()
        assert start()[1] == "GPU-a"

"""The Compose file's own commands and health checks, as processes. No Docker engine is needed."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import openai
import pytest
import yaml

from benchmarks.processes import Role
from radixq_gateway.server import FAREWELL_SECONDS
from radixq_shared.settings import GatewaySettings, WorkerSettings
from tests.support.deployments import ENVIRONMENT
from tests.support.servers import eventually, find_program, free_port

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
    probed = {"tasks": free_port(), "worker": free_port()}
    ours = {
        "RADIXQ_BROKER": rabbitmq.url,
        "RADIXQ_DATABASE": postgresql.new_database(),
        "RADIXQ_MODEL": model,
        "HF_TOKEN": "",
        "RADIXQ_LOG_FORMAT": "json",
        "RADIXQ_METRICS_HOST": "127.0.0.1",
        "RADIXQ_METRICS_PORT": str(probed["worker"]),
    }

    def environment(name):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        given = {variable: ours[variable] for variable in SERVICES[name]["environment"]}
        return ENVIRONMENT | given | {"PATH": path, "RADIXQ_PORT": str(port)}

    def run(name, *command):
        return subprocess.run(command, env=environment(name), capture_output=True, text=True)

    def on_our_ports(name, command):
        ports = {"8000": port, "5672": rabbitmq.port, "9400": probed.get(name)}
        return [re.sub("|".join(ports), lambda m: str(ports[m[0]]), word) for word in command]

    def is_healthy(name):
        _, *command = SERVICES[name]["healthcheck"]["test"]
        return run("migrate", *on_our_ports(name, command)).returncode == 0

    def start(name):
        command = on_our_ports(name, SERVICES[name]["command"])
        return Role(command, tmp_path / name, ["radixq"], environment(name))

    assert is_healthy("rabbitmq")
    assert run("migrate", "radixq", *SERVICES["migrate"]["command"]).returncode == 0
    key = run("migrate", "radixq", "keys", "create", "admin", "--admin").stdout.strip()
    names = "gateway", "tasks", "worker"
    assert not any(map(is_healthy, names))
    with ExitStack() as stack:
        roles = [stack.enter_context(start(name)) for name in names]
        for role in roles:
            role.wait_until_ready()
        eventually(lambda: all(map(is_healthy, names)), 120)
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key)
        assert client.completions.create(model=model, prompt="Hello", max_tokens=1).choices
        for role in roles:  # the engine's lines too
            assert all(map(json.loads, role.log.read_text().split("\n")[:-1]))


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

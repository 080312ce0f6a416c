"""A stand-in for the kubelet, which runs a namespace's pods as plain processes.

Each pod has a loopback address of its own, and a folder for each volume. Its containers get their
commands, environments, probes and shutdown from the API server. Nothing isolates them.
"""

import os
import random
import re
import subprocess
import sys
import threading
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx2

from tests.support.servers import find_program

DOCKER = Path(__file__).parents[3] / "docker"
POLL_SECONDS = 0.2


def secret_value(namespace, reference):
    for secret in namespace.list("v1", "Secret"):
        if secret["metadata"]["name"] == reference["name"] and reference["key"] in secret["data"]:
            return b64decode(secret["data"][reference["key"]]).decode()
    assert reference.get("optional"), reference
    return None


def image_environment(image):
    """In these tests, an image is named after its Dockerfile."""
    dockerfile = (DOCKER / f"{image}.Dockerfile").read_text().replace("\\\n", " ")
    [line] = re.findall(r"^ENV (.*)", dockerfile, re.MULTILINE)
    return dict(pair.split("=") for pair in line.split())


class Pod:
    def __init__(self, namespace, manifest, folder):
        self.name, self.spec = manifest["metadata"]["name"], manifest["spec"]
        self.component = manifest["metadata"]["labels"]["app.kubernetes.io/component"]
        self.address = ".".join(map(str, [127, *random.SystemRandom().sample(range(1, 255), 3)]))
        self.folder = folder / self.name
        self.is_deleted = threading.Event()
        self.is_ready = False
        self.exit_status = None
        [self._container] = self.spec["containers"]
        self._namespace = namespace
        self.folder.mkdir()

    def url(self, port_name):
        [port] = (p["containerPort"] for p in self._container["ports"] if p["name"] == port_name)
        return f"http://{self.address}:{port}"

    def passes(self, probe):
        """Without the probe's timeout, which a busy test machine would miss."""
        request = self._container[probe]["httpGet"]
        with suppress(httpx2.TransportError):
            return httpx2.get(self.url(request["port"]) + request["path"], timeout=60).is_success
        return False

    def execute(self, *command):
        """As `kubectl exec` does."""
        return subprocess.check_output(command, env=self._environment(self._container), text=True)

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def run(self):
        for container in self.spec.get("initContainers", []):
            if status := self._start(container).wait():
                self._end(status)
                return
        with self._start(self._container) as process:
            try:
                self._watch(process)
                if process.poll() is None:
                    self._stop(process)
            finally:
                process.kill()
        self._end(process.returncode)

    def _watch(self, process):
        probes = [name for name in self._container if name.endswith("Probe")]
        while process.poll() is None and not self.is_deleted.wait(POLL_SECONDS):
            if not self.is_ready and probes and all(map(self.passes, probes)):
                self.is_ready = True
                self._report("Running")
        self.is_ready = False

    def _stop(self, process):
        if hook := self._container.get("lifecycle"):
            time.sleep(hook["preStop"]["sleep"]["seconds"])
        process.terminate()
        process.wait(max(self.spec["terminationGracePeriodSeconds"], 120))

    def _end(self, status):
        self.exit_status = status
        self._report("Failed" if status else "Succeeded")

    def _report(self, phase):
        now = f"{datetime.now(UTC):%FT%TZ}"
        ready = {"type": "Ready", "status": str(self.is_ready), "lastTransitionTime": now}
        status = {"status": {"phase": phase, "conditions": [ready]}}
        self._namespace.patch("v1", "Pod", f"{self.name}/status", status)  # it may have gone

    def _start(self, container):
        words = [*container["command"], *container["args"]]
        command = [word.replace("$$", "$").replace("0.0.0.0", self.address) for word in words]
        with (self.folder / f"{container['name']}.log").open("wb") as log:
            environment = self._environment(container)
            return subprocess.Popen(command, env=environment, cwd="/", stdout=log, stderr=log)

    def _volume(self, name):
        """A claim's folder is beside those of the pods, which share it."""
        [volume] = (each for each in self.spec["volumes"] if each["name"] == name)
        claim = volume.get("persistentVolumeClaim")
        return self.folder.parent / claim["claimName"] if claim else self.folder / name

    def _environment(self, container):
        variables = image_environment(container["image"])
        for entry in container["env"]:
            if "value" in entry:
                variables[entry["name"]] = entry["value"]
            elif value := secret_value(self._namespace, entry["valueFrom"]["secretKeyRef"]):
                variables[entry["name"]] = value
        volumes = {m["mountPath"]: self._volume(m["name"]) for m in container["volumeMounts"]}
        for volume in volumes.values():
            volume.mkdir(exist_ok=True)
        for name, value in variables.items():
            for path in filter(Path(value).is_relative_to, volumes):
                variables[name] = value.replace(path, str(volumes[path]), 1)
        programs = Path(sys.executable).parent, find_program("tini", "tini").parent
        return variables | {
            "HOME": os.devnull,  # nothing can be written there, as on a read-only root
            "TMPDIR": str(volumes["/tmp"]),
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "OMP_NUM_THREADS": "1",
        }


@contextmanager
def kubelet(namespace, folder):
    """Yields a list of all the pods that it has started."""
    find_program("tini", "tini")
    pods, runs, is_over = [], [], threading.Event()

    def follow():
        while not is_over.wait(POLL_SECONDS):
            listed = {pod["metadata"]["name"]: pod for pod in namespace.list("v1", "Pod")}
            for name in listed.keys() - {pod.name for pod in pods}:
                pods.append(pod := Pod(namespace, listed[name], folder))
                runs.append(threads.submit(pod.run))
            for pod in pods:
                if pod.name not in listed:
                    pod.is_deleted.set()

    with ThreadPoolExecutor(64) as threads:
        following = threads.submit(follow)
        try:
            yield pods
        finally:
            is_over.set()
            following.exception()
            for pod in pods:
                pod.is_deleted.set()
    for run in [following, *runs]:
        run.result()

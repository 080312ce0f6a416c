"""A real etcd, API server and controller manager on loopback, and Helm to drive them."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx2
import yaml

from benchmarks.servers import MissingProgram
from tests.support.servers import eventually, find_program, free_port, required

CHART = Path(__file__).parents[3] / "deploy/helm/radixq"
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
# Other projects' kinds. They are defined without their schemas, so any content passes.
CUSTOM_KINDS = {
    "ScaledObject": "keda.sh/v1alpha1",
    "TriggerAuthentication": "keda.sh/v1alpha1",
    "PodMonitor": "monitoring.coreos.com/v1",
}


def conda_program(name, package):
    with required():
        if not (path := shutil.which(name)):
            raise MissingProgram(f"{name} is missing. Install conda-forge's {package}.")
    return path


def helm(*arguments, values):
    command = [conda_program("helm", "kubernetes-helm"), *map(str, arguments), "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="radixq"):
    done = helm("template", release, CHART, "--kube-version", "1.30.0", values=values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


class Namespace:
    """A new one, under the restricted Pod Security level."""

    def __init__(self, http, kubeconfig):
        self.name, self._http, self._kubeconfig = f"test-{uuid4().hex[:8]}", http, kubeconfig
        body = {"metadata": {"name": self.name, "labels": RESTRICTED}}
        http.post("/api/v1/namespaces", json=body).raise_for_status()
        eventually(lambda: self.list("v1", "ServiceAccount"), 120)

    def list(self, version, kind):
        return self._http.get(self._path(version, kind)).raise_for_status().json()["items"]

    def create(self, manifest, **query):
        path = self._path(manifest["apiVersion"], manifest["kind"])
        return self._http.post(path, json=manifest, params={"fieldValidation": "Strict", **query})

    def patch(self, version, kind, name, changes):
        headers = {"content-type": "application/merge-patch+json"}
        path = f"{self._path(version, kind)}/{name}"
        return self._http.patch(path, content=json.dumps(changes), headers=headers)

    def add_secret(self, name, **entries):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        self.create(secret | {"stringData": entries}).raise_for_status()

    def helm(self, *arguments, values):
        place = "--kubeconfig", self._kubeconfig, "--namespace", self.name
        return helm(*arguments, *place, values=values)

    def _path(self, version, kind):
        group = "api" if version == "v1" else "apis"
        return f"/{group}/{version}/namespaces/{self.name}/{kind.lower()}s"


@contextmanager
def control_plane(folder):
    """Yields a function that makes a `Namespace`. There is no scheduler, and no node."""
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), uuid4().hex
    url, key, kubeconfig = f"https://127.0.0.1:{port}", folder / "key.pem", folder / "kubeconfig"
    subprocess.run([find_program("openssl", "openssl"), "genrsa", "-out", key, "2048"], check=True)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    kubeconfig.write_text(json.dumps(_kubeconfig(url, token)))
    with ExitStack() as stack:

        def start(program, package, **flags):
            command = [conda_program(program, package)]
            command += [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            log = stack.enter_context((folder / f"{program}.log").open("wb"))
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)

        start(
            "etcd",
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
        )
        start(
            "kube-apiserver",
            "kubernetes-server",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",  # it refuses a loopback address
            secure_port=port,
            cert_dir=folder,
            token_auth_file=folder / "tokens.csv",
            service_account_issuer=url,
            service_account_key_file=key,
            service_account_signing_key_file=key,
        )
        headers = {"authorization": f"Bearer {token}"}
        http = stack.enter_context(
            httpx2.Client(base_url=url, headers=headers, verify=False, timeout=120)
        )
        eventually(lambda: _is_ready(http, "/readyz"), 300)
        start(
            "kube-controller-manager",
            "kubernetes-server",
            kubeconfig=kubeconfig,
            controllers="deployment,replicaset,job,serviceaccount,disruption,garbagecollector",
            leader_elect="false",
            secure_port=0,
        )
        for kind, version in CUSTOM_KINDS.items():
            _define(http, kind, version)
        yield lambda: Namespace(http, kubeconfig)


def _is_ready(http, path):
    with suppress(httpx2.TransportError):
        return http.get(path).is_success


def _kubeconfig(url, token):
    return {
        "clusters": [{"name": "c", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
        "users": [{"name": "u", "user": {"token": token}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    }


def _define(http, kind, api_version):
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": anything}],
        },
    }
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    http.post(path, json=definition).raise_for_status()
    eventually(lambda: _is_ready(http, f"/apis/{api_version}/{plural}"), 120)

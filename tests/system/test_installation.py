"""radixq as it is installed, away from the checkout."""

import re
import site
import subprocess
import sys
import tomllib
import venv
from contextlib import closing
from importlib.metadata import packages_distributions
from pathlib import Path

import httpx2
import pytest

from benchmarks.processes import Role
from radixq_shared.store import Database
from tests.support.chats import Chat, picture
from tests.support.deployments import Deployment
from tests.support.servers import find_program

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
OLDEST = [requirement.replace(">=", "==") for requirement in PROJECT["dependencies"]]


def run(*command, cwd):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _away_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, cwd=folder)
    return next(folder.glob("*.whl"))


def install(folder, *arguments):
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", *arguments, cwd=folder)
    return python


def test_an_installed_copy_serves_an_image(wheel, tiny_model, tmp_path):
    python = install(tmp_path, "--no-deps", wheel)
    # Borrow the dependencies, which take gigabytes. The checkout's own link is not followed.
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    script = "import radixq_worker, sys; print(radixq_worker.__file__, *sys.path)"
    assert f"{CHECKOUT}/worker" not in run(python, "-c", script, cwd=tmp_path)

    model = tiny_model("idefics3")
    arguments = ["serve", model, "--port", 0, "--data-dir", tmp_path, "--device", "cpu"]
    with Role(arguments, tmp_path / "serve.log", [python.with_name("radixq")]) as role:
        role.wait_until_ready()
        with closing(Database(f"sqlite:///{tmp_path}/radixq.db")) as database:
            server = Deployment(role, [role], str(model), database)
            answer = server.chat(Chat([[picture("stop"), "What is it?"]]).for_openai())
            assert (server.ended(answer.id).images, answer.usage.completion_tokens) == (1, 12)


def test_a_copy_installed_from_git_has_every_file(tmp_path):
    find_program("git", "git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    install(tmp_path, "--no-deps", f"git+file://{CHECKOUT}")
    packages = next(tmp_path.glob("venv/lib/*/site-packages"))
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=CHECKOUT)
    wanted = re.findall(r"^\w+/(radixq\w*/.+)", committed, re.M)
    assert "radixq_gateway/console/static/index.html" in wanted
    assert [name for name in wanted if not (packages / name).exists()] == []


@pytest.mark.parametrize("pins", [[], OLDEST], ids=["newest", "oldest"])
def test_the_base_install_runs_a_gateway_without_torch(wheel, rabbitmq, tmp_path, pins):
    python = install(tmp_path, wheel, *pins)
    radixq, flags = python.with_name("radixq"), ["--data-dir", tmp_path]
    assert not [*tmp_path.glob("venv/lib/*/site-packages/torch")]
    assert "Usage" in run(radixq, "serve", "--help", cwd=tmp_path)
    run(radixq, "db", "upgrade", *flags, cwd=tmp_path)
    arguments = ["gateway", "--port", 0, "--broker", rabbitmq.url, *flags]
    with Role(arguments, tmp_path / "gateway.log", [radixq]) as gateway:
        readiness = httpx2.get(f"{gateway.url}/ready").json()
        assert {name for name, is_up in readiness.items() if not is_up} == {"ready", "worker"}
        version = httpx2.get(f"{gateway.url}/version").json()["version"]
        assert wheel.name.startswith(f"radixq-{version}-")

    for command, extra in (
        (["serve", *flags], "[worker]"),
        (["db", "upgrade", "--database", "postgresql://127.0.0.1:1/db"], "[postgres]"),
    ):
        done = subprocess.run([radixq, *command], capture_output=True, text=True)
        assert done.returncode == 1
        assert f"pip install '.{extra}'" in done.stderr


def test_the_worker_extra_declares_what_the_worker_imports():
    """The installed copies above borrow their dependencies, so they cannot show this."""
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["worker"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    source = "".join(path.read_text() for path in (CHECKOUT / "worker").rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from|import) (\w+)[\w.]*(?: import| as|$)", source, re.M))
    owners = packages_distributions()
    assert {"torch", "cachetools"} <= imported
    for name in imported & owners.keys():  # a namespace, such as opentelemetry, has several owners
        assert {owner.lower().replace("_", "-") for owner in owners[name]} & {*declared, "radixq"}

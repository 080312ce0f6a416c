"""Real radixq processes, and ways to look at them from outside."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import uuid4

import anthropic
import httpx2
import openai
from sqlalchemy import text

from benchmarks.processes import Role
from radixq_shared.store import Database
from radixq_shared.store.tenants import keys
from radixq_shared.store.tenants.keys import Quota
from radixq_shared.store.workers import WorkerState
from tests.support.credentials import admin_token, bearer
from tests.support.forks import Fork
from tests.support.servers import eventually
from tests.support.stores import Harness

_PATHS = [str(Path(__file__).with_name("paced_engine")), os.environ.get("PYTHONPATH")]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, _PATHS))}


def run_radixq(*arguments, launch=Fork, **environment):
    command = [sys.executable, "-m", "radixq", *map(str, arguments)]
    with NamedTemporaryFile() as stdout, NamedTemporaryFile() as stderr:
        process = launch(command, env=ENVIRONMENT | environment, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(300)
        finally:
            process.kill()
        output = (Path(file.name).read_text() for file in (stdout, stderr))
        return subprocess.CompletedProcess(command, status, *output)


def start_role(arguments, folder, launch=Fork):
    log = folder / f"{arguments[0]}-{uuid4().hex[:6]}.log"
    return Role(arguments, log, environment=ENVIRONMENT, launch=launch)


@dataclass
class Deployment:
    gateway: Role
    workers: list
    model: str
    database: Database
    others: tuple = ()  # a second gateway, and then the tasks
    key: str | None = None  # by default, the admin token

    def __post_init__(self):
        self.url = self.gateway.url
        self.key = self.key or admin_token(self.database)
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0)
        self.http = httpx2.Client(base_url=self.url, headers=bearer(self.key), timeout=60)

    @cached_property
    def elsewhere(self):
        """The same deployment through its other gateway, if it has one."""
        return replace(self, gateway=self.others[0]) if self.others else self

    @property
    def roles(self):
        return {self.gateway, *self.workers, *self.others}

    def anthropic(self):
        return anthropic.Anthropic(base_url=self.url, api_key=self.key, max_retries=0)

    def radixq(self, *arguments):
        url = self.database.url.render_as_string(hide_password=False)
        return run_radixq(*arguments, RADIXQ_DATABASE=url, RADIXQ_URL=self.url)

    def with_new_key(self, **limits):
        """The same deployment as a new tenant sees it. Its `name` is the key's."""
        name = uuid4().hex
        view = replace(self, key=Harness(self.database)(keys.create, name, False, Quota(**limits)))
        view.name = name
        return view

    def tenant_of(self, key_name):
        return Harness(self.database)(keys.read, key_name).tenant

    def absent_model(self):
        """The name of a model that is known, and whose workers are all down."""
        name = f"absent/{uuid4().hex[:6]}"
        Harness(self.database).heartbeat(name, WorkerState.STOPPED, name)
        return name

    def chat(self, messages="Hello", **options):
        """Options that the SDK does not know go into the body as they are."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        create = self.client.chat.completions.create
        return create(messages=messages, **self._options(options))

    def complete(self, prompt, **options):
        return self.client.completions.create(prompt=prompt, **self._options(options))

    def sql(self, query, **parameters):
        with self.database.reading() as connection:
            return connection.execute(text(query), parameters).all()

    def ended(self, job_id):
        query = "SELECT * FROM request_log WHERE id = :id AND total_ms IS NOT NULL"
        return eventually(lambda: self.sql(query, id=job_id), 90)[0]

    def _options(self, options):
        body = {"max_tokens": 12, "temperature": 0, "ignore_eos": True} | options
        own = {name: body.pop(name) for name in ("stream", "timeout") if name in body}
        return {"model": body.pop("model", self.model), "extra_body": body, **own}


@contextmanager
def embedded(model, folder, *flags, name="tiny", key=None, launch=Fork):
    """`radixq serve`, with its defaults of SQLite and no broker."""
    arguments = ["serve", model, "--served-model-name", name, "--port", 0, "--data-dir", folder]
    with start_role([*arguments, "--device", "cpu", *flags], folder, launch) as role:
        role.wait_until_ready()
        with closing(Database(f"sqlite:///{folder}/radixq.db")) as database:
            yield Deployment(role, [role], name, database, key=key)


@contextmanager
def fleet(
    model,
    folder,
    broker,
    database_url,
    worker_flags=(),
    gateway_flags=(),
    workers=2,
    task_flags=None,
    name=None,
    launch=Fork,
):
    """A gateway and workers, as separate processes. `task_flags` adds a gateway and the tasks."""
    assert run_radixq("db", "upgrade", "--database", database_url).returncode == 0
    name = name or f"tiny/{uuid4().hex[:6]}"
    backends = ["--broker", broker, "--database", database_url]
    worker = ["worker", model, "--served-model-name", name, "--device", "cpu", *worker_flags]
    gateway = ["gateway", "--port", 0, *gateway_flags]
    extras = [] if task_flags is None else [gateway, ["tasks", *task_flags]]
    with ExitStack() as stack:
        first, *roles = [
            stack.enter_context(start_role([*arguments, *backends], folder, launch))
            for arguments in [gateway, *[worker] * workers, *extras]
        ]
        for role in roles:
            role.wait_until_ready()
        database = stack.enter_context(closing(Database(database_url)))
        yield Deployment(first, roles[:workers], name, database, tuple(roles[workers:]))

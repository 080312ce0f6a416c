"""A real gateway and its batch task on a thread, with a worker that repeats each prompt."""

import asyncio
import struct
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import NamedTuple

from typer import Typer
from typer.testing import CliRunner

from radixq.commands.batch import batch
from radixq.roles.addresses import gateway_url
from radixq_gateway import server
from radixq_gateway.dialects.registry import DIALECTS
from radixq_shared.broker import MemoryBroker
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Choice, Failure, Outcome, Status, Task, Usage
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.jobs import lifecycle
from tests.support.in_process import InProcess

BROKEN = Outcome(Status.FAILED, error=Failure(500, "broken", "The worker broke."))
_BATCHES_WITH_WORK = (
    "SELECT id FROM batches WHERE stage != 'ended' OR output_file_id NOT IN (SELECT id FROM files)"
)


class Ran(NamedTuple):
    failed: bool
    said: str


class EchoServer:
    def __init__(self, db):
        self.db, self.url = db, None
        self.requests = []  # all that were paid for
        self.failing = set()  # prompts
        self.is_paused = False

    @property
    def prompts(self):
        return [prompt_of(request) for request in self.requests]

    def batch(self, source, output, *flags):
        """Run `radixq batch`."""
        arguments = map(str, [source, "-o", output, "--url", self.url, *flags])
        app = Typer()  # without the other commands, which are built anew for each call
        app.command()(batch)
        result = CliRunner().invoke(app, list(arguments))
        if result.exception and not isinstance(result.exception, CommandError):
            raise AssertionError(result.output) from result.exception
        return Ran(bool(result.exception), f"{result.output}{result.exception or ''}")

    def count(self, table):
        return self.db.sql(f"SELECT count(*) FROM {table}")[0][0]

    async def serve(self, store, limits, ready, stop):
        settings = GatewaySettings(port=0)
        with closing(server.listen(settings)) as listener:
            running = server.running_gateway(listener, settings, limits, store, MemoryBroker())
            async with running as gateway:
                parts = InProcess(self.db, gateway, None, DIALECTS)
                ready.set_result(gateway_url(listener, settings))
                while not stop.is_set():
                    for (batch_id,) in (batches := self.db.sql(_BATCHES_WITH_WORK)):
                        await parts.settle(batch_id)
                    for claim in parts.claim(100) if batches and not self.is_paused else []:
                        self.requests.append(claim.request)
                        self.db(lifecycle.finish, claim, self._outcome(claim.request))
                    await asyncio.sleep(0.02)

    def _outcome(self, request):
        """Each character counts as a token, and a vector is the prompt's length and a half."""
        text = prompt_of(request)
        if text in self.failing:
            return BROKEN
        if request.task != Task.GENERATE:
            vector = struct.pack("<2f", len(text), 0.5)
            choice = Choice("", [], None, "stop", vector=vector, label=text.upper())
        else:
            answer = text[: request.sampling.max_tokens]
            choice = Choice(answer, [1], None, "stop" if answer == text else "length")
        return Outcome(Status.COMPLETED, [choice], Usage(1, 1))


def prompt_of(request):
    prompt = request.prompts[0]
    if not hasattr(prompt, "messages"):
        return prompt.text
    parts = (part for message in prompt.messages for part in message.parts)
    return "|".join(part if isinstance(part, str) else "<image>" for part in parts)


@contextmanager
def echo_server(db, store, task=Task.GENERATE, **limits):
    """It serves the model `m`, whose worker stays fresh however long a test takes."""
    db.heartbeat("w", task=task, accepts_images=True, aliases=("alias",))
    db.silence("w", -3600)
    echo, ready, stop = EchoServer(db), Future(), threading.Event()
    serving = echo.serve(store, RequestLimits(**limits), ready, stop)
    thread = threading.Thread(target=asyncio.run, args=[serving])
    thread.start()
    try:
        echo.url = ready.result(120)
        yield echo
    finally:
        stop.set()
        thread.join()

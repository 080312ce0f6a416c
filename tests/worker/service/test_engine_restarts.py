"""An engine that fails to start again is tried a few more times, and then the worker gives up."""

import asyncio
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.stand_in.language import CRASH
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Sampling
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.protocol import Request
from radixq_worker.service import engine_client
from radixq_worker.service.engine_client import EngineClient

# The stand-in, unless the folder has a file, of which each failure uses up one.
FLAKY = """
import pathlib, runpy, sys
if failure := next(pathlib.Path(sys.argv.pop(1)).iterdir(), None):
    failure.unlink()
    sys.exit(3)
runpy.run_module("benchmarks.stand_in.engine", run_name="__main__")
"""


class Listener(asyncio.Queue):
    def on_token(self, choice, token):
        if token.finish_reason:
            self.put_nowait("answered")

    def on_crash(self):
        self.put_nowait("crashed")


async def fate(engine, prompt):
    request = Request(first_id=0, token_ids=[*prompt], max_tokens=100, sampling=Sampling())
    engine.submit(request, listener := Listener(), 0)
    return await listener.get()


@pytest.fixture
async def crash(tmp_path, monkeypatch):
    """A function that crashes an engine, whose next starts fail. It returns it and its task."""
    monkeypatch.setattr(engine_client, "RESTART_PAUSES", (0, 0, 0))
    with closing(EngineClient([sys.executable, "-c", FLAKY, str(tmp_path), "0"])) as engine:
        await engine.load(Path(), WorkerSettings())
        running = asyncio.create_task(engine.run(on_change=lambda: None))

        async def crash(failures):
            for number in range(failures):
                (tmp_path / str(number)).touch()
            assert await fate(engine, CRASH) == "crashed"
            return engine, running

        yield crash
        running.cancel()


async def test_the_third_try_may_succeed(crash, caplog):
    engine, _ = await crash(failures=2)
    await asyncio.wait_for(engine.ready.wait(), 60)
    assert await fate(engine, b"Hello") == "answered"
    assert caplog.text.count("it exited with status 3. Trying again.") == 2


async def test_there_is_no_fourth(crash, tmp_path):
    engine, running = await crash(failures=4)
    with pytest.raises(CommandError, match="could not start: it exited with status 3"):
        await asyncio.wait_for(running, 60)
    assert (engine.ready.is_set(), len([*tmp_path.iterdir()])) == (False, 1)

"""An engine that fails to start again is tried a few more times, and then the worker gives up."""

import asyncio
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.stand_in.language import CRASH
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Sampling
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.protocol import Request
from radixq_worker.service.engine_client import client
from radixq_worker.service.engine_client.client import EngineClient

# The stand-in engine. Each file in the folder makes one start fail: it hangs, or else exits.
FLAKY = """
import pathlib, runpy, sys, time
if failure := next(pathlib.Path(sys.argv.pop(1)).iterdir(), None):
    failure.unlink()
    if failure.name.startswith("hang"):
        time.sleep(300)
    sys.exit(3)
runpy.run_module("benchmarks.stand_in.engine", run_name="__main__")
"""


class Listener(asyncio.Queue):
    def on_token(self, choice, token):
        if token.finish_reason:
            self.put_nowait("answered")

    def on_crash(self):
        self.put_nowait("crashed")


async def outcome_of(engine, prompt):
    request = Request(first_id=0, token_ids=[*prompt], max_tokens=100, sampling=Sampling())
    engine.submit(request, listener := Listener(), 0)
    return await listener.get()


@pytest.fixture
async def crash(tmp_path, monkeypatch):
    """Crashes an engine, and makes its next starts fail. Returns the client and its task."""
    monkeypatch.setattr(client, "RESTART_PAUSES", (0, 0, 0))
    with closing(EngineClient([sys.executable, "-c", FLAKY, str(tmp_path), "0"])) as engine:
        await engine.load(Path(), WorkerSettings())
        running = asyncio.create_task(engine.run(on_change=lambda: None))

        async def crash(failures, kind="exit"):
            for number in range(failures):
                (tmp_path / f"{kind}{number}").touch()
            assert await outcome_of(engine, CRASH) == "crashed"
            return engine, running

        yield crash
        running.cancel()


async def test_the_third_try_may_succeed(crash, caplog):
    engine, _ = await crash(failures=2)
    await asyncio.wait_for(engine.ready.wait(), 60)
    assert await outcome_of(engine, b"Hello") == "answered"
    assert caplog.text.count("it exited with status 3. Trying again.") == 2


async def test_there_is_no_fourth_try(crash, tmp_path):
    engine, running = await crash(failures=4)
    with pytest.raises(CommandError, match="could not start: it exited with status 3"):
        await asyncio.wait_for(running, 60)
    assert (engine.ready.is_set(), len([*tmp_path.iterdir()])) == (False, 1)


async def test_a_restart_that_hangs_counts_as_failed(crash, monkeypatch, caplog):
    monkeypatch.setattr(client, "RESTART_FACTOR", 0)
    monkeypatch.setattr(client, "RESTART_MARGIN_SECONDS", 0.2)
    _, running = await crash(failures=3, kind="hang")
    with pytest.raises(CommandError, match="could not start within"):
        await asyncio.wait_for(running, 20)
    assert caplog.text.count("Trying again") == 2


async def test_a_hang_is_noticed_if_the_request_came_before_the_client_began_to_listen():
    with closing(EngineClient([sys.executable, "-m", "benchmarks.stand_in.engine", "0"])) as engine:
        await engine.load(Path(), WorkerSettings(engine_timeout=0.5))
        os.kill(engine._process._child.pid, signal.SIGSTOP)
        outcome = asyncio.create_task(outcome_of(engine, b"Hello"))
        await asyncio.sleep(0)
        running = asyncio.create_task(engine.run(on_change=lambda: None))
        assert await asyncio.wait_for(outcome, 30) == "crashed"
        running.cancel()


def open_files(pid):
    return [fd.stat() for fd in Path(f"/proc/{pid}/fd").iterdir()]


async def test_a_fence_is_passed_when_the_engine_has_stepped_or_has_died():
    with closing(EngineClient([sys.executable, "-m", "benchmarks.stand_in.engine", "0"])) as engine:
        await engine.load(Path(), WorkerSettings())
        running, passed = asyncio.create_task(engine.run(lambda: None)), asyncio.Queue()
        engine.after_fence(lambda: passed.put_nowait(engine.crashes))
        assert passed.empty()
        assert await passed.get() == 0

        # The memory has no name, so it goes with the last process that has it open.
        memory = os.fstat(engine.pixel_file.fileno())
        assert memory.st_nlink == 0
        assert any(
            os.path.samestat(each, memory) for each in open_files(engine._process._child.pid)
        )

        engine._process.kill()
        engine.after_fence(lambda: passed.put_nowait(engine.crashes))
        assert await passed.get() == 1
        running.cancel()

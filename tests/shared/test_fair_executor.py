"""Threads are shared between tenants by the time that each has used."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import wait
from contextlib import closing

import pytest

from radixq_shared.fair_executor import FairExecutor
from tests.support.servers import eventually

PATIENCE = 30


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


def test_a_tenant_that_is_alone_gets_every_thread_and_no_spare(gate):
    together = threading.Barrier(4)

    def hold():
        together.wait(PATIENCE)
        gate.wait()

    with closing(FairExecutor(3)) as executor:
        for _ in range(3):
            executor.submit("a", hold)
        fourth = executor.submit("a", int)
        together.wait(PATIENCE)
        executor.submit("b", int).result(PATIENCE)
        assert not fourth.running()
        assert not fourth.done()
        gate.set()
        assert fourth.result(PATIENCE) == 0


def test_a_newcomer_waits_neither_for_a_flood_nor_for_its_running_tasks(gate):
    with closing(FairExecutor(2)) as executor:
        flood = [executor.submit("a", gate.wait) for _ in range(20)]
        short = [executor.submit("b", str, number) for number in range(3)]
        assert [each.result(PATIENCE) for each in short] == ["0", "1", "2"]
        assert not any(each.done() for each in flood)


def test_tenants_get_equal_time_rather_than_equal_turns(gate):
    now, order, first_gate = 0, [], threading.Event()

    def work(tenant, seconds):
        nonlocal now
        now += seconds
        order.append(tenant)

    with closing(FairExecutor(1, clock=lambda: now)) as executor:
        executor.submit("holds the spare", gate.wait)
        executor.submit("holds the thread", first_gate.wait)
        tasks = [executor.submit("slow", work, "s", 4) for _ in range(3)]
        tasks += [executor.submit("quick", work, "q", 1) for _ in range(8)]
        first_gate.set()
        wait(tasks, PATIENCE)
    assert "".join(order) == "sqqqqsqqqqs"


async def test_errors_reach_the_caller_and_cancelled_work_never_runs(gate):
    ran = []
    with closing(FairExecutor(1)) as executor:
        executor.submit("a", gate.wait)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(executor.run("a", ran.append, 1), 0.01)
        await asyncio.sleep(0)
        gate.set()
        with pytest.raises(ValueError, match="invalid literal"):
            await executor.run("a", int, "x")
    assert not ran


def test_a_failed_tasks_arguments_are_freed_without_a_garbage_collection():
    def fail(argument):
        raise ValueError

    argument = threading.Event()
    reference = weakref.ref(argument)
    gc.disable()
    try:
        with closing(FairExecutor(1)) as executor:
            wait([executor.submit("a", fail, argument)])
            del argument
            eventually(lambda: reference() is None, PATIENCE)
    finally:
        gc.enable()


def test_closing_cancels_what_waits(gate):
    with closing(FairExecutor(1)) as executor:
        running, waiting = executor.submit("a", gate.wait), executor.submit("a", int)
    gate.set()
    assert waiting.cancelled()
    assert running.result(PATIENCE)

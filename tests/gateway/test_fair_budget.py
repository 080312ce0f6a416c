"""A budget that tenants share, and the bodies and images that wait for theirs."""

import asyncio
import gc
import json
import math
import threading
import tracemalloc
from contextlib import AsyncExitStack

import pytest

from radixq_gateway.fair_budget import FairBudget
from radixq_gateway.http import body as bodies
from radixq_gateway.images.loader import ImageLoader
from radixq_gateway.translation.draft import Draft, ImageSource
from radixq_shared import image_files
from radixq_shared.jobs import Sampling
from radixq_shared.settings import RequestLimits
from tests.support.chats import picture
from tests.support.in_process import InProcess
from tests.support.servers import eventually

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Holders:
    def __init__(self, capacity):
        self._budget, self._tasks, self._holding = FairBudget(capacity), {}, []

    async def ask(self, **amounts):
        """A name's first letter is its tenant. Returns those that hold their amounts."""
        for name, amount in amounts.items():
            self._tasks[name] = asyncio.create_task(self._hold(name, amount))
        for _ in range(3):
            await asyncio.sleep(0)
        return self._holding

    async def leave(self, *names):
        for name in names:
            self._tasks[name].cancel()
        return await self.ask()

    async def _hold(self, name, amount):
        async with self._budget.holding(name[0], amount), AsyncExitStack() as stack:
            self._holding.append(name)
            stack.callback(self._holding.remove, name)
            await asyncio.Event().wait()


async def test_each_tenant_leaves_room_for_the_next():
    holders = Holders(40)
    assert await holders.ask(a1=10, a2=10, a3=10, b1=10, b2=10, c1=1) == ["a1", "a2", "b1", "c1"]
    assert await holders.leave("a1") == ["a2", "b1", "c1"]
    assert await holders.leave("a2", "b2") == ["b1", "c1", "a3"]
    assert await holders.leave("b1", "c1", "a3") == []
    assert await holders.ask(d1=40) == ["d1"]


async def test_tenants_take_turns_and_a_small_amount_overtakes_none_of_its_own():
    holders = Holders(10)
    assert await holders.ask(a1=10, a2=10, a3=1, b1=10, b2=10) == ["a1"]
    for leaving, next_one in [("a1", "a2"), ("a2", "b1"), ("b1", "a3"), ("a3", "b2")]:
        assert await holders.leave(leaving) == [next_one]


def large_chat():
    messages = [{"role": "user", "content": "a" * 3_000_000}]
    return json.dumps({"model": "m", "messages": messages}).encode()


@on_sqlite
async def test_a_request_that_waits_for_its_job_holds_neither_body_nor_budget(db, store):
    body = large_chat()
    async with InProcess.open(db, store, max_body_bytes=len(body)) as rig:
        tracemalloc.start()
        try:
            posts = (rig.http.post("/v1/chat/completions", content=body) for _ in range(8))
            waiting = asyncio.gather(*posts)
            await asyncio.to_thread(eventually, lambda: len(db.sql("SELECT id FROM jobs")) == 8)
            await asyncio.to_thread(eventually, lambda: _traced() < 3 * len(body))
        finally:
            tracemalloc.stop()
        rig.complete(8)
        assert {response.status_code for response in await waiting} == {200}


def _traced():
    gc.collect(0)
    return tracemalloc.get_traced_memory()[0]


@on_sqlite
async def test_a_body_that_trickles_gives_its_part_back(db, store, monkeypatch):
    monkeypatch.setattr(bodies, "SECONDS_PER_MIB", 0.1)

    async def trickling():
        yield large_chat()
        for _ in range(1000):
            await asyncio.sleep(0.002)
            yield b" "
        yield b"}"

    async with InProcess.open(db, store) as rig:
        posts = (rig.http.post("/v1/chat/completions", content=trickling()) for _ in range(5))
        assert [response.status_code for response in await asyncio.gather(*posts)] == [408] * 5


async def test_one_key_s_images_hold_up_no_other_s(monkeypatch):
    red, blue, release = picture("red_circle"), picture("blue_square"), threading.Event()
    check, num_begun = image_files.check, threading.Semaphore(0)

    def slow_unless_blue(data):
        if data != blue:
            num_begun.release()
            release.wait(60)
        check(data)

    def load(tenant, files):
        draft = Draft(model="m", prompts=[], sampling=Sampling())
        return loader.load([ImageSource("p", file) for file in files], draft, tenant)

    monkeypatch.setattr(image_files, "check", slow_unless_blue)
    loader = ImageLoader(RequestLimits())
    flood = asyncio.gather(*(load("ann", [red + bytes(n) for n in range(8)]) for _ in range(2)))
    try:
        await asyncio.to_thread(num_begun.acquire)
        assert list((await asyncio.wait_for(load("bob", [blue]), 20)).files.values()) == [blue]
    finally:
        release.set()
        await flood
        await loader.close()


async def test_an_image_counts_until_its_thread_is_done_though_its_client_has_left(monkeypatch):
    red, release, begun = picture("red_circle"), threading.Event(), []
    monkeypatch.setattr(image_files, "check", lambda data: (begun.append(data), release.wait(60)))
    monkeypatch.setattr(image_files, "limit_pixels", lambda limit: None)
    loader = ImageLoader(RequestLimits(max_image_pixels=math.prod(image_files.shown_size(red))))

    def load():
        draft = Draft(model="m", prompts=[], sampling=Sampling())
        return asyncio.create_task(loader.load([ImageSource("p", red)], draft, "ann"))

    try:
        left = load()
        await asyncio.to_thread(eventually, lambda: begun)
        left.cancel()
        await asyncio.wait([second := load()], timeout=0.2)
        assert len(begun) == 1
        release.set()
        assert (await second).files
    finally:
        release.set()
        await loader.close()

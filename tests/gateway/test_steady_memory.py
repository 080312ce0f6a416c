"""A gateway keeps nothing of the requests that it has answered, in Python's heap or outside it.

A cache or a pool grows in some rounds, and a leak in all of them.
"""

import asyncio
import ctypes
import gc
import logging
import tracemalloc
from collections import Counter

import pytest

from radixq_gateway.routes import submission
from radixq_shared.broker import Lane, Route
from tests.support.listening import STREAMS, listening

CHAT = "/v1/chat/completions"
OF_EACH_KIND = 8  # streams and plain calls in a round
MAX_ROUNDS = 30

# SQLite would be filling its page caches, of 2 MB for each connection.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("database_url", ["postgresql"], indirect=True),
]


@pytest.fixture
async def gateway(db, store):
    logging.disable(logging.INFO)  # pytest would keep the records
    gc.collect()
    gc.freeze()  # so that a collection is quick. The session unfreezes at its end.
    try:
        async with listening(db, store) as gateway:
            await gateway.gateway.broker.consume(Route("m", Lane.INTERACTIVE), 1, lambda d: d.ack())
            yield gateway
    finally:
        logging.disable(logging.NOTSET)


@pytest.fixture
def live_blocks():
    """The heap's total is noisy, so this counts the blocks that each line of source allocated."""

    def by_line():
        gc.collect()
        lines = tracemalloc.take_snapshot().statistics("lineno")
        return Counter({str(line.traceback): line.count for line in lines})

    tracemalloc.start()
    yield by_line
    tracemalloc.stop()


class MallocInfo(ctypes.Structure):
    _fields_ = (("_", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("_", ctypes.c_size_t * 2))


def malloc_bytes():
    if not (mallinfo2 := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("needs glibc 2.33")
    mallinfo2.restype = MallocInfo
    gc.collect()
    return mallinfo2().in_use


async def answer_a_round(gateway):
    gateway.db.heartbeat("w")
    bodies = [STREAMS[CHAT] | {"stream": stream} for stream in (True, False)] * OF_EACH_KIND
    answers = asyncio.gather(*(gateway.http.post(CHAT, json=body) for body in bodies))
    for claim in await gateway.claim(len(bodies)):
        gateway.complete(claim, "a")
    assert {answer.status_code for answer in await answers} == {200}


async def test_the_only_leak_is_the_one_that_is_planted_here(gateway, live_blocks, monkeypatch):
    leaked, job_info = [], submission.job_info

    def leaking_job_info(job):
        leaked.append(object())
        return job_info(job)

    monkeypatch.setattr(submission, "job_info", leaking_job_info)
    await answer_a_round(gateway)
    before = live_blocks()
    growing = set(before)
    for _ in range(MAX_ROUNDS):
        await answer_a_round(gateway)
        after = live_blocks()
        growing = {line for line in growing if after[line] - before[line] >= OF_EACH_KIND}
        before = after
        if len(growing) <= 1:
            break
    assert growing == {str(tracemalloc.get_object_traceback(leaked[0]))}


async def test_libraries_keep_under_a_kilobyte_of_each_request(gateway):
    """Growth is taken over several rounds, in which a leak outweighs the noise."""
    span, sizes = 4, []
    for _ in range(2 * MAX_ROUNDS):
        await answer_a_round(gateway)
        sizes.append(malloc_bytes())
        if len(sizes) > span and sizes[-1] - sizes[-1 - span] < 1000 * span * 2 * OF_EACH_KIND:
            return
    pytest.fail(f"Memory from malloc kept growing: {sizes}")

"""A gateway keeps nothing in Python's heap of the requests that it has answered.

The heap's total is noisy, so this counts the live blocks that each line of source has allocated.
A cache or a pool grows in some rounds, and a leak in all of them.
"""

import asyncio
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


@pytest.fixture
def live_blocks():
    def by_line():
        gc.collect()
        lines = tracemalloc.take_snapshot().statistics("lineno")
        return Counter({str(line.traceback): line.count for line in lines})

    logging.disable(logging.INFO)  # pytest would keep the records
    gc.freeze()  # so that a collection is quick
    tracemalloc.start()
    yield by_line
    tracemalloc.stop()
    gc.unfreeze()
    logging.disable(logging.NOTSET)


async def answer_a_round(gateway):
    gateway.db.heartbeat("w")
    bodies = [STREAMS[CHAT] | {"stream": stream} for stream in (True, False)] * OF_EACH_KIND
    answers = asyncio.gather(*(gateway.http.post(CHAT, json=body) for body in bodies))
    for claim in await gateway.claim(len(bodies)):
        gateway.complete(claim, "a")
    assert {answer.status_code for answer in await answers} == {200}


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_the_only_leak_is_the_one_that_is_planted_here(db, store, live_blocks, monkeypatch):
    leaked, job_info = [], submission.job_info

    def leaking_job_info(job):
        leaked.append(object())
        return job_info(job)

    monkeypatch.setattr(submission, "job_info", leaking_job_info)
    async with listening(db, store) as gateway:
        await gateway.gateway.broker.consume(Route("m", Lane.INTERACTIVE), 1, lambda d: d.ack())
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

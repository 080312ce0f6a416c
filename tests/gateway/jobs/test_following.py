"""A follower's connection can fail without its job failing."""

import json

from radixq_gateway.dialects.openai.responses.request import RESPONSES
from radixq_gateway.http.responses import send_stream
from radixq_gateway.jobs.following import Follower, Watcher
from radixq_gateway.jobs.results import heading_of
from radixq_shared.deltas import Delta
from radixq_shared.store.jobs import checkpoints, lifecycle, records
from tests.support.stores import DONE


async def events(db, store, job_id, skip=0):
    """As a gateway that is shutting down sends them."""
    watcher, body = Watcher(store), []
    watcher.close()

    async def send(message):
        body.append(message.get("body", b""))

    stream = RESPONSES.stream(heading_of(db(records.read, job_id)))
    feed = Follower(job_id, store, watcher, live=True)
    await send_stream(feed, stream, send, {}, resumable=True, skip=skip)
    return [json.loads(x[6:]) for x in b"".join(body).splitlines() if x.startswith(b"data: ")]


async def test_a_shutdown_uses_up_no_event_number(db, store):
    work = db.accept(options={"background": True})
    claim = db(lifecycle.claim, work, "w1")
    db(checkpoints.write, work.job_id, claim.attempt, 0, [Delta(0, 0, [5], "a")])
    *before, notice = await events(db, store, work.job_id)
    assert (list(notice), notice["error"]["code"]) == (["error"], "shutting_down")
    assert await events(db, store, work.job_id, skip=99) == [notice]

    db(lifecycle.finish, claim, DONE)
    rest = await events(db, store, work.job_id, skip=before[-1]["sequence_number"] + 1)
    assert before + rest == await events(db, store, work.job_id)
    assert "".join(event.get("delta", "") for event in before + rest) == DONE.choices[0].text

import asyncio
import random
from collections import Counter

import pytest

from radixq_shared.errors import CommandError
from radixq_shared.messages import Work
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle
from radixq_shared.store.models import retirement
from tests.support.batches import line
from tests.support.chats import data_url, picture
from tests.support.declared_models import until
from tests.support.sse import parse_events

STATES = "SELECT model, pool, status, count(*) FROM jobs GROUP BY 1, 2, 3 ORDER BY 1, 3"
NAMES = "SELECT DISTINCT requested_model, model FROM request_log"


async def queue_for_old(platform):
    """A running job, a queued one, and a batch whose lines are partly held."""
    await platform.start_worker("old", accepts_images=True)
    await platform.submit("old")
    [running] = platform.claim(1)
    queued = await platform.submit("old")
    batch = await platform.create_batch([line(str(n), "old") for n in range(70)])
    await platform.advance(batch, Stage.RUNNING)
    await platform.until("SELECT count(*) FROM jobs WHERE dispatch = 0", [(6,)])
    return running, queued, batch


async def test_a_retired_models_queued_jobs_are_redirected(platform, db):
    running, queued, batch = await queue_for_old(platform)
    await platform.admin("m", output_price=500_000)
    await platform.admin("old/retire", redirect="m")
    await platform.until(
        "SELECT model, count(*) FROM jobs WHERE dispatch = 0 OR pool = model GROUP BY 1 ORDER BY 1",
        [("m", 71), ("old", 1)],
    )
    assert db(lifecycle.claim, Work(queued, lifecycle.FIRST_DISPATCH), "old") is None

    db(lifecycle.release, running, False)  # as its worker stops
    await platform.submit("old")
    await platform.until(NAMES, [("old", "m")])
    await platform.until("SELECT id FROM jobs WHERE dispatch > 0 AND pool IS NULL", [])
    platform.complete(30)
    await platform.until("SELECT count(*) FROM jobs WHERE dispatch = 0 OR pool IS NULL", [(0,)])
    platform.complete(43)
    assert (await platform.advance(batch))["request_counts"]["completed"] == 70
    assert db.sql("SELECT DISTINCT cost FROM request_log") == [(1,)]  # for two tokens


async def test_without_a_redirect_they_fail(platform):
    _, queued, batch = await queue_for_old(platform)
    await platform.radixq("retire", "old")
    await platform.until(STATES, [("old", "old", "failed", 71), ("old", "old", "running", 1)])
    assert (await platform.call("GET", f"/jobs/{queued}"))["error"]["code"] == "model_retired"
    assert (await platform.advance(batch))["request_counts"]["failed"] == 70
    await platform.radixq("restore", "old")
    await platform.submit("old")


@pytest.mark.parametrize("has_had_worker", [True, False])
async def test_a_job_that_the_successor_cannot_run_fails(platform, has_had_worker):
    await platform.start_worker("old", accepts_images=True)
    image = {"type": "image_url", "image_url": {"url": data_url(picture("red_circle"))}}
    await platform.submit("old", messages=[{"role": "user", "content": [image]}])
    await (platform.start_worker if has_had_worker else platform.admin)("new")
    await platform.admin("old/retire", redirect="new")
    if not has_had_worker:
        await platform.until("SELECT model FROM jobs", [("new",)])
        await platform.start_worker("new")
    code = "model_retired" if has_had_worker else "invalid_value"
    await platform.until("SELECT error_code FROM jobs", [(code,)])


@pytest.mark.parametrize("stream", [False, True])
async def test_a_waiting_client_is_told_which_model_answered(platform, stream):
    await platform.admin("old")
    request = asyncio.create_task(platform.chat("old", stream=stream))
    await platform.until("SELECT model FROM jobs", [("old",)])
    await platform.admin("old/retire", redirect="m")
    await platform.until(STATES, [("m", "m", "queued", 1)])
    response = await platform.answered(request)
    assert (parse_events(response.content)[0].data if stream else response.json())["model"] == "m"


async def test_so_is_one_that_waited_for_an_undeclared_models_worker(platform, db, monkeypatch):
    monkeypatch.setattr(retirement, "NOTICE_SECONDS", 600)  # a worker would claim it before then
    monkeypatch.setattr(platform.gateway.fleet, "_worker_wait", 600)
    await platform.stop_worker("old")
    request = asyncio.create_task(platform.chat("old"))
    await until(lambda: db.sql("SELECT model FROM model_demand") == [("old",)])
    await platform.admin("old/retire", redirect="m")
    assert (await platform.answered(request)).json()["model"] == "m"
    assert db.sql(NAMES) == [("old", "m")]


async def test_redirects_follow_a_later_retirement(platform):
    await platform.admin("v1")
    await platform.admin("v2")
    await platform.admin("v1/retire", redirect="v2")
    await platform.admin("v2/retire", redirect="m")
    assert (await platform.call("GET", "/models/v1"))["root"] == "m"
    with pytest.raises(CommandError, match="'v1' is retired"):
        await platform.radixq("retire", "m", "--redirect", "v1")
    with pytest.raises(CommandError, match="is redirected to 'm'"):
        await platform.radixq("delete", "m")


async def test_a_split_shares_a_names_requests_and_records_who_served(platform, db):
    await platform.start_worker("next")
    await platform.radixq("split", "m", "m=75", "next=25%")
    random.seed(0)
    drawn = Counter(platform.gateway.fleet.catalogue.find("m").name for _ in range(4000))
    assert drawn["next"] == pytest.approx(1000, abs=200)
    with pytest.raises(CommandError, match="Change that split first"):
        await platform.radixq("retire", "next")

    await platform.admin("chat/split", weights={"m": 0, "next": 1})
    assert "chat" in await platform.listed()
    assert (await platform.answered(platform.chat("chat"))).json()["model"] == "next"
    await platform.advance(await platform.create_batch([line("1", "chat")]), Stage.RUNNING)
    assert db.sql(NAMES) == [("chat", "next")]

    await platform.radixq("split", "m", "none")
    assert [model.name for model, _ in platform.gateway.fleet.catalogue.shares("m")] == ["m"]


async def test_an_alias_means_its_model_again_after_a_split(platform, db):
    await platform.start_worker("v1", aliases=["chat"])
    await platform.radixq("split", "chat", "v1=9", "m=1")
    await platform.radixq("split", "chat", "none")
    await platform.stop_worker("v1", aliases=["chat"])
    await platform.submit("chat")
    assert db.sql(NAMES) == [("chat", "v1")]

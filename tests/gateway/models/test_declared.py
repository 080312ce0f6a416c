"""A declared model takes requests whether or not it has ever had a worker."""

import asyncio
import json

import pytest

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Task
from radixq_shared.store.batch.batches import Stage
from radixq_shared.store.jobs import lifecycle, records
from radixq_shared.store.models import declared
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.batches import line
from tests.support.chats import data_url, picture
from tests.support.declared_models import until

QUEUED_IN = "SELECT pool, count(*) FROM jobs WHERE dispatch > 0 GROUP BY pool ORDER BY pool"
PICTURE = [{"type": "image_url", "image_url": {"url": data_url(picture("red_circle"))}}]


async def test_the_command_and_the_route_set_the_same_exact_prices(platform, db):
    await platform.radixq("set", "org/a", "--input-price", "$0.10", "--batch-discount", "12.5%")
    await platform.radixq("set", "org/a", "--output-price", "0.000007", "--idle-time", "2m")
    await platform.radixq("set", "org/a", "--idle-time", "2m")  # which changes nothing
    settings = {"input_price": 0.1, "output_price": "0.000007", "batch_discount": 12.5}
    by_route = await platform.admin("org/b", **settings, idle_time=120)
    _, by_command, _ = json.loads(await platform.radixq("list", "--format", "json"))
    assert by_command == by_route | {"name": "org/a"}
    prices = ("input_price", "cached_price", "output_price", "batch_discount")
    assert [by_route[name] for name in prices] == ["0.1", "0.1", "0.000007", "12.5"]
    assert (await platform.admin("org/b", idle_time=None))["idle_time"] == 600
    entries = db.sql("SELECT via, subject FROM audit_log WHERE action = 'model.set'")
    assert sorted(entries) == [("api", "org/b")] * 2 + [("cli", "org/a")] * 2


async def test_mistakes_are_refused_with_their_cause(platform):
    await platform.start_worker("m", aliases=["alias"])
    await platform.admin("e", task="embed")
    for arguments, cause in [
        (["set", "a", "--input-price", "0,10"], "--input-price takes a price"),
        (["set", "a", "--input-price", "0.0000001"], "six decimals"),
        (["set", "a", "--input-price", "nan"], "--input-price"),
        (["set", "a", "--batch-discount", "150"], "0 to 100"),
        (["set", "a", "--idle-time", "10"], "such as 90s"),
        (["set", "a", "--min-workers", "3", "--max-workers", "2"], "at least 3"),
        (["set", " a"], "no space"),
        (["set", "alias"], "Declare its model, 'm'"),
        (["split", "a", "m:90"], "MODEL=WEIGHT"),
        (["split", "a", "m=0"], "above 0"),
        (["split", "typo", "none"], "not declared"),
        (["split", "a", "m=1", "typo=1"], "'typo' is not declared"),
        (["split", "a", "m=1", "e=1"], "different tasks"),
        (["retire", "typo"], "not declared"),
        (["retire", "m", "--redirect", "alias"], "to itself"),
        (["retire", "m", "--redirect", "e"], "different tasks"),
        (["delete", "m"], "not declared"),
    ]:
        with pytest.raises(CommandError, match=cause):
            await platform.radixq(*arguments)
    for body in ({"input_price": -1}, {"input_price": True}, {"price": 1}, {"max_workers": 0}):
        assert (await platform.http.post("/admin/models/a", json=body)).status_code == 400
    for path in ("a%00", "a%00/retire", "a%00/restore", "a%00/split"):
        assert (await platform.http.post(f"/admin/models/{path}", json={})).is_client_error
    assert [*await platform.listed()] == ["m", "alias", "e"]


async def test_only_a_declared_model_is_listed_without_a_worker(platform):
    await platform.admin("declared", task="embed")
    await platform.stop_worker("gone")
    assert "gone" not in await platform.listed()
    assert (await platform.http.get("/v1/models/gone")).status_code == 404
    await platform.admin("gone")
    listed = await platform.listed()
    assert [(m["id"], m["ready"], m["task"], m["max_model_len"]) for m in listed.values()] == [
        ("m", True, "generate", 64),
        ("gone", False, "generate", 64),
        ("declared", False, "embed", None),
    ]
    await platform.submit("gone")
    await platform.radixq("retire", "gone")
    assert "gone" not in await platform.listed()
    assert (await platform.chat("gone")).json()["error"]["code"] == "model_retired"


async def test_jobs_take_their_defaults_from_the_first_worker(platform, db):
    await platform.admin("new")
    chat, own = await platform.submit("new"), await platform.submit("new", temperature=0.9)
    body = {"model": "new", "input": "Hi", "background": True}
    response = (await platform.call("POST", "/responses", json=body))["id"]
    await platform.advance(await platform.create_batch([line("1", "new")]), Stage.RUNNING)
    assert db.sql(QUEUED_IN) == []

    await platform.start_worker("new", sampling_defaults={"temperature": 0.6, "top_k": 20})
    await platform.until(QUEUED_IN, [("new", 4)])
    sampling = [db(records.read_request, id).sampling for id in (chat, own, response)]
    assert [(s.temperature, s.top_k) for s in sampling] == [(0.6, 20), (0.9, 20), (0.6, 20)]
    assert (await platform.call("GET", f"/responses/{response}"))["temperature"] == 0.6
    assert db.sql("SELECT max(max_answer_tokens) FROM jobs") == [(64,)]  # for budgets


async def test_so_does_a_job_that_was_retried_meanwhile(platform, db):
    await platform.admin("new")
    job = await platform.submit("new")
    db(lifecycle.cancel, job)
    assert db(records.retry, job, JOB_EVENTS_ONLY)
    await platform.start_worker("new", sampling_defaults={"temperature": 0.6})
    await platform.until(QUEUED_IN, [("new", 1)])
    assert db(records.read_request, job).sampling.temperature == 0.6


async def test_a_model_is_not_deleted_from_under_its_jobs(platform, db):
    await platform.admin("new")
    await platform.submit("new")
    with pytest.raises(CommandError, match="has waiting jobs"):
        await platform.radixq("delete", "new")
    await platform.admin("new/retire", redirect="m")
    await platform.until(QUEUED_IN, [("m", 1)])
    await platform.radixq("delete", "new")
    assert [*await platform.listed()] == ["m"]


async def test_a_request_that_came_as_its_model_was_deleted_is_refused(platform, db, monkeypatch):
    monkeypatch.setattr(platform.gateway.fleet, "_worker_wait", 0)
    await platform.admin("new")
    request = asyncio.create_task(platform.chat("new"))
    await platform.until("SELECT model FROM jobs", [("new",)])
    db(declared.remove, "new")
    assert (await asyncio.wait_for(request, 60)).json()["error"]["code"] == "no_worker"


async def test_jobs_that_the_first_worker_cannot_run_fail(platform):
    await platform.admin("new")
    await platform.submit("new", messages=[{"role": "user", "content": PICTURE}])
    embedding = asyncio.create_task(
        platform.http.post("/v1/embeddings", json={"model": "new", "input": "a"})
    )
    await platform.until("SELECT count(*) FROM jobs", [(2,)])
    await platform.start_worker("new")
    assert (await embedding).json()["error"]["code"] == "wrong_task"
    await platform.until(
        "SELECT error_code FROM jobs ORDER BY 1", [("invalid_value",), ("wrong_task",)]
    )


async def test_a_file_is_read_once_a_worker_tells_how(platform, db):
    await platform.admin("new")
    file = {"filename": "a.txt", "file_data": "data:text/plain;base64,SGk="}
    lines = [line("1", "m"), line("2", "new", [{"type": "file", "file": file}])]
    batch = await platform.create_batch(lines)
    await platform.settle(batch)
    assert db.sql("SELECT model FROM jobs") == [("m",)]
    await until(lambda: platform.gateway.wanted_workers.by_model().get("new") == 1)
    await platform.start_worker("new")
    assert (await platform.advance(batch, Stage.RUNNING))["status"] == "in_progress"
    assert db.sql("SELECT model FROM jobs ORDER BY 1") == [("m",), ("new",)]


async def test_a_request_is_refused_after_the_cold_start_timeout(platform, db):
    await platform.admin("new", cold_start_timeout=1)
    response = await platform.chat("new")
    assert (response.status_code, response.json()["error"]["code"]) == (503, "no_worker")
    assert db.sql("SELECT id FROM jobs") == []


async def test_a_batch_for_no_known_model_fails(platform):
    batch = await platform.advance(await platform.create_batch([line(n, "typo") for n in "ab"]))
    errors = [(error["code"], error["line"]) for error in batch["errors"]["data"]]
    assert (batch["status"], errors) == ("failed", [("model_not_found", 1), ("model_not_found", 2)])


@pytest.mark.parametrize("were_queued", [False, True])
async def test_lines_for_a_pool_without_workers_hold_up_no_others(platform, were_queued):
    await platform.start_worker("m", name="sees", accepts_images=True)
    lines = [line(f"picture-{n}", "m", PICTURE) for n in range(70)]
    batch = await platform.create_batch(lines + [line(f"text-{n}", "m") for n in range(70)])
    await platform.advance(batch, Stage.LOADING)
    while platform.db.sql("SELECT count(*) FROM jobs") != [(140,)]:
        await platform.task.step(batch)
    platform.db.sql("UPDATE jobs SET rank = '0' WHERE images > 0 RETURNING id")
    if were_queued:
        await platform.advance(batch, Stage.RUNNING)
        await platform.until(QUEUED_IN, [("sees", 64)])
    await platform.stop_worker("m", name="sees", accepts_images=True)
    await platform.advance(batch, Stage.RUNNING)
    await platform.until(QUEUED_IN, [("m", 64), ("sees", 64)] if were_queued else [("m", 64)])


async def test_a_declared_task_is_enforced_until_a_worker_says_otherwise(platform):
    await platform.admin("new", task="embed")
    assert (await platform.chat("new")).json()["error"]["code"] == "wrong_task"
    await platform.start_worker("new", task=Task.GENERATE)
    await platform.submit("new")

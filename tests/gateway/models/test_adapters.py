"""An adapter is a model of its own, in its base's pools."""

import json

import pytest
from typer.testing import CliRunner

from radixq.main import app
from radixq_gateway.fleet.backlog import BacklogPublisher
from radixq_shared.adapters import HeldAdapter
from radixq_shared.errors import CommandError, RequestError
from radixq_shared.jobs import ADAPTER_VERSION
from radixq_shared.store.models import declared
from radixq_shared.store.reports import overview
from radixq_shared.store.workers import WorkerState
from tests.support.batches import line
from tests.support.credentials import bearer
from tests.support.declared_models import until
from tests.support.stores import new_job

LEGAL = [HeldAdapter("legal", "weights")]
PRICES = "SELECT input_price, output_price FROM jobs WHERE id = :id"


def lora(platform, *arguments):
    url = platform.db.database.url.render_as_string(hide_password=False)
    arguments = ["lora", *arguments, "--database", url]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


async def add(platform, name="legal", **body):
    return await platform.http.post("/admin/lora", json={"name": name, "path": "/a"} | body)


async def report(platform, digest="weights", refusal=None, worker="w", model="m"):
    addition = platform.db(declared.added_adapters)["legal"].addition
    held = [HeldAdapter("legal", digest, addition, refusal)]
    platform.db.heartbeat(worker, model=model, adapters=held)
    await platform.gateway.fleet.refresh()
    return (await platform.http.get("/admin/lora/legal")).json()


async def test_its_jobs_go_only_to_pools_that_have_it(platform, db):
    await platform.start_worker("m", adapters=LEGAL)
    await platform.start_worker("m", name="older", job_version=ADAPTER_VERSION - 1)
    listed = await platform.listed()
    assert [(name, model["root"]) for name, model in listed.items()] == [("m", "m"), ("legal", "m")]
    for _ in range(12):
        await platform.submit("legal")
    placed = "SELECT DISTINCT model, pool, job_version FROM jobs"
    assert db.sql(placed) == [("legal", "m", ADAPTER_VERSION)]
    assert [(queue.model, queue.waiting) for queue in db(overview.queues)] == [("m", 12)]


async def test_it_has_its_bases_prices_until_it_has_its_own(platform, db):
    async def charged():
        return db.sql(PRICES, id=await platform.submit("legal"))

    await platform.start_worker("m", adapters=LEGAL)
    await platform.admin("m", input_price=2, output_price=4, batch_discount=50)
    assert await charged() == [(2_000_000, 4_000_000)]
    batch = await platform.create_batch([line("0", "legal")])
    await platform.settle(batch)
    assert db.sql("SELECT input_price FROM jobs WHERE batch_id IS NOT NULL") == [(1_000_000,)]
    assert (await platform.admin("legal", idle_time=5))["input_price"] == "2"
    assert await charged() == [(2_000_000, 4_000_000)]
    assert (await platform.admin("legal", input_price=0))["output_price"] == "0"
    assert await charged() == [(0, 0)]


async def test_a_job_that_came_before_it_was_known_as_an_adapter_is_not_free(platform, db):
    await platform.admin("m", input_price=2)
    await platform.admin("legal")
    job = await platform.submit("legal")
    await platform.start_worker("m", adapters=LEGAL)
    await platform.until("SELECT pool FROM jobs", [("m",)])
    assert db.sql(PRICES, id=job) == [(2_000_000, 0)]


async def test_a_team_needs_each_name_allowed(platform):
    await platform.start_worker("m", adapters=LEGAL)
    admin = await platform.http.post("/admin/keys", json={"name": "root", "admin": True})
    platform.http.headers.update(bearer(admin.json()["secret"]))
    for team, other in (("m", "legal"), ("legal", "m")):
        await platform.http.post("/admin/teams", json={"name": team, "models": [team]})
        key = await platform.http.post("/admin/keys", json={"name": team, "team": team})
        headers = bearer(key.json()["secret"]) | {"prefer": "respond-async"}
        assert (await platform.chat(team, headers)).status_code == 202
        assert (await platform.chat(other, headers)).status_code == 404


async def test_adapters_do_not_multiply_a_tenants_room_in_the_queue(platform, store):
    await platform.start_worker("m", adapters=LEGAL)
    backlog = BacklogPublisher(store, platform.gateway.broker, platform.gateway.fleet, max_queued=2)
    for model in ("m", "legal"):
        await platform.submit(model)
    await backlog.take_census()
    with pytest.raises(RequestError, match="waiting already"):
        backlog.must_hold(new_job(model="legal"))


async def test_a_request_wakes_a_base_that_is_scaled_to_zero(platform):
    await platform.admin("cold")
    assert (await add(platform, base="cold")).json()["status"] == "cold"
    await platform.submit("legal")
    await until(lambda: platform.gateway.wanted_workers.by_model() == {"cold": 1, "m": 0})
    await report(platform, worker="c", model="cold")
    await platform.until("SELECT model, pool FROM jobs", [("legal", "cold")])


async def test_adding_follows_the_workers(platform):
    assert (await add(platform)).json()["status"] == "loading"
    assert (await platform.chat("legal")).status_code == 404
    assert (await report(platform, None, "It is DoRA."))["error"] == "It is DoRA."
    lora(platform, "add", "legal=/b", "--wait", "0")
    summary = await report(platform)
    assert (summary["status"], summary["path"], summary["workers"]) == ("ready", "/b", 1)
    assert json.loads(lora(platform, "list", "--format", "json")) == [summary]


@pytest.mark.parametrize("arguments", [["./legal"], ["./legal", "legal"], ["legal"]])
async def test_a_missing_or_misplaced_name_adds_nothing(platform, arguments):
    with pytest.raises(CommandError, match="add NAME PATH"):
        lora(platform, "add", *arguments, "--wait", "0")
    assert not platform.db(declared.added_adapters)


async def test_adding_to_a_base_with_no_worker_says_when_it_will_load(platform):
    await platform.admin("cold")
    assert "cold has no worker now" in lora(platform, "add", "legal", "/a", "--base", "cold")


@pytest.mark.parametrize("format", ["table", "csv"])
async def test_the_list_shows_digests_as_plain_text(platform, format):
    await add(platform)
    await report(platform, "new")
    await report(platform, "old", worker="other")
    listed = lora(platform, "list", "--format", format)
    assert "new,old" in listed
    assert "[" not in listed


async def test_a_stopped_worker_with_old_weights_does_not_make_it_look_deserted(platform, db):
    db.heartbeat("old", WorkerState.STOPPED, adapters=[HeldAdapter("legal", "old")])
    await platform.start_worker("m", adapters=LEGAL)
    [status] = platform.gateway.fleet.known("legal").pools
    assert (status.is_live, status.pool.fingerprint) == (True, "+weights")


async def test_removing_fails_its_queued_jobs_and_frees_the_name(platform, db):
    await add(platform)
    await report(platform)
    await platform.submit("legal")
    assert (await platform.http.delete("/admin/lora/legal")).json()["deleted"]
    await platform.until("SELECT status, error_code FROM jobs", [("failed", "model_retired")])
    assert list(await platform.listed()) == ["m"]
    await add(platform)
    await report(platform)
    assert list(await platform.listed()) == ["m", "legal"]
    assert db(declared.read_all) == {}


async def test_mistakes_are_refused_with_their_cause(platform):
    await platform.start_worker("m", aliases=["alias"], adapters=LEGAL)
    await platform.start_worker("other")
    for arguments, cause in [
        (["add", "a", "/a"], "2 models on offer"),
        (["add", "a", "a\nb", "--base", "m"], "path is a folder"),
        (["add", "a", "/a", "--base", "nope"], "has had no worker"),
        (["add", "a", "/a", "--base", "legal"], "itself an adapter"),
        (["add", "other", "/a", "--base", "m"], "workers of its own"),
        (["add", "alias", "/a", "--base", "m"], "is an alias"),
        (["add", "legal", "/a", "--base", "m"], "from --lora"),
        (["remove", "legal"], "from --lora"),
        (["remove", "m"], "no adapter"),
    ]:
        with pytest.raises(CommandError, match=cause):
            lora(platform, *arguments)


async def test_workers_with_other_weights_share_its_new_jobs(platform, db):
    for digest in ("old", "new"):
        db.heartbeat(digest, adapters=[HeldAdapter("legal", digest)])
    await platform.gateway.fleet.refresh()
    workers = platform.gateway.fleet.workers(new_job(model="legal", pool="m"))
    assert {worker.id for worker in workers} == {"old", "new"}

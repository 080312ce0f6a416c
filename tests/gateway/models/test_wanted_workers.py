import asyncio
from dataclasses import replace
from itertools import groupby

import pytest

from radixq_gateway import gateway
from radixq_gateway.fleet import wanted_workers
from radixq_shared.demand import Demand
from radixq_shared.store import StoreUnavailable
from radixq_shared.store.models import declared
from tests.support.declared_models import Platform


class TestTheRule:
    @pytest.fixture
    def database_url(self, tmp_path):
        return f"sqlite:///{tmp_path / 'radixq.db'}"

    @pytest.fixture
    def follow(self, db):
        """What is wanted through a load for each second, as runs of (workers, seconds)."""
        db.heartbeat("w")  # with 4 slots
        model = db(declared.catalogue).models["m"]

        def follow(loads, step=1, **settings):
            own = replace(model, declaration=replace(model.declaration, **settings))
            demand, wanted = Demand(), []
            for load in loads:
                demand = demand.after(step, load, load > 0, own)
                wanted.append(demand.wanted_workers(own))
            return [(workers, len([*run])) for workers, run in groupby(wanted)]

        return follow

    def test_a_trickle_wants_one_worker_until_the_idle_time_has_passed(self, follow):
        assert follow([0] + [0, 0, 0, 1] * 500 + [0] * 700) == [(0, 4), (1, 1996 + 600), (0, 101)]

    def test_a_steady_load_fills_four_fifths_of_the_slots(self, follow):
        assert follow([32] * 200)[-1][0] == 10
        assert follow([32] * 200, jobs_per_worker=8)[-1][0] == 4

    def test_repeated_bursts_never_scale_down_in_between(self, follow):
        counts = [workers for workers, _ in follow(([100] * 2 + [0] * 58) * 30)]
        assert counts == sorted(counts)
        assert counts[-1] == 5  # where the peak alone would ask for 32

    def test_it_keeps_within_its_limits(self, follow):
        runs = follow([0] + [100] * 60 + [0] * 700, min_workers=2, max_workers=3)
        assert [workers for workers, _ in runs] == [2, 3, 2]

    def test_an_outage_is_not_idle_time(self, follow):
        assert follow([1, 0], step=86_400) == [(1, 2)]


async def wanted(platform, model):
    response = await platform.http.get(f"/wanted-workers/{model}")
    lines = (await platform.http.get("/metrics")).text.splitlines()
    prefix = f'radixq_wanted_workers{{model="{model}"}} '
    gauge = [float(line.removeprefix(prefix)) for line in lines if line.startswith(prefix)]
    answer = response.json().get("wanted_workers")
    assert gauge == ([] if answer is None else [answer])
    return answer if response.is_success else f"status {response.status_code}"


@pytest.fixture(autouse=True)
def measured_only_by_the_test(monkeypatch):
    monkeypatch.setattr(gateway, "MEASURE_SECONDS", 600)
    monkeypatch.setattr(wanted_workers, "STALE_SECONDS", 600)


async def test_every_gateway_sees_a_request_to_another(platform, db, store):
    await platform.admin("org/new")
    assert [await wanted(platform, name) for name in ("org/new", "typo")] == [0, "status 404"]
    await platform.answered(platform.chat("m"))
    await platform.submit("org/new")
    await platform.gateway.wanted_workers.measure()
    async with Platform.open(db, store) as restarted:
        assert [await wanted(restarted, name) for name in ("org/new", "m")] == [1, 1]


async def test_a_new_gateways_first_answer_counts_the_jobs_that_it_finds(db, store):
    db.accept()
    async with Platform.open(db, store) as platform:
        assert platform.gateway.wanted_workers.by_model() == {"m": 1}


async def test_it_falls_to_zero_once_the_work_is_done(platform, db):
    await platform.admin("m", idle_time=1)
    await platform.submit("m")
    counts = platform.gateway.wanted_workers
    await counts.measure()
    assert counts.by_model() == {"m": 1}
    platform.complete(1)
    async with asyncio.timeout(60):
        while counts.by_model() != {"m": 0}:
            await asyncio.sleep(0.1)
            await counts.measure()
    assert db.sql("SELECT model FROM model_demand") == []


@pytest.mark.parametrize("part", ["database", "broker"])
async def test_an_outage_never_reads_as_zero(platform, store, monkeypatch, part):
    await platform.admin("idle")
    await platform.submit("m")
    await platform.gateway.wanted_workers.measure()

    async def fail(*_):
        raise StoreUnavailable("It is down")

    if part == "database":
        for method in ("read", "write", "browse"):
            monkeypatch.setattr(store, method, fail)
    else:
        monkeypatch.setattr(platform.gateway.broker, "ready", False)
    await platform.gateway.wanted_workers.measure()
    assert [await wanted(platform, name) for name in ("m", "idle")] == [1, "status 503"]
    listed = (await platform.http.get("/wanted-workers")).json()["data"]
    assert listed == [{"model": "m", "wanted_workers": 1, "stale": True}]

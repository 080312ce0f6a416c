"""Which jobs pass the queue of a fleet with four slots."""

import pytest

from radixq_gateway.fleet.directory import Fleet
from radixq_gateway.fleet.overtaking import Overtaking
from radixq_shared.broker import Lane, MemoryBroker, Route
from radixq_shared.store.jobs import backlog, lifecycle
from radixq_shared.store.sql.clock import now
from tests.support.stores import new_job


@pytest.fixture
def broker():
    return MemoryBroker()


@pytest.fixture
async def overtaking(db, store, broker):
    db.heartbeat("w")
    fleet = Fleet(store, broker, 0)
    await fleet.refresh()
    return Overtaking(store, broker, fleet)


async def test_a_new_job_overtakes_within_its_share_if_another_tenant_fills_the_fleet(overtaking):
    async def overtakers(tenants):
        await overtaking.on_census({})
        return "".join(t for t in tenants if overtaking.assign(new_job(tenant=t)).worker)

    assert await overtakers("aaaaaaaa") == ""
    assert await overtakers("aab") == ""
    assert await overtakers("abcdefgh") == ""
    assert await overtakers("aaaaaabbbbaa") == "bb"


async def test_a_tenants_oldest_queued_jobs_overtake_once(db, overtaking, broker):
    for work in [db.accept(tenant="a") for _ in range(8)][:4]:
        db(lifecycle.claim, work, "w")
    waiting, delivered = [db.accept(tenant="b") for _ in range(4)], []
    for work in waiting[:2]:
        db.change(work, created_at=now(-1))
    await broker.consume(Route("m", Lane.RESUMED), 9, delivered.append, "w")
    for _ in range(2):
        await overtaking.on_census(db(backlog.census))
    promoted = db.sql("SELECT id, dispatch FROM jobs WHERE lane = 'resumed'")
    assert sorted(promoted) == sorted((work.job_id, 2) for work in waiting[:2])
    assert len(delivered) == 2
    assert db(lifecycle.claim, waiting[0], "w") is None


async def test_tenants_that_keep_overtaking_do_not_starve_the_one_in_line(db, overtaking):
    for tenant in "bcde":
        db(lifecycle.claim, db.accept(tenant=tenant), "w")
    for _ in range(3):
        db.accept(tenant="a")
    await overtaking.on_census(db(backlog.census))
    assert db.sql("SELECT tenant FROM jobs WHERE lane = 'resumed'") == [("a",)]

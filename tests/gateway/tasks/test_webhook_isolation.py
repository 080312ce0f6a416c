"""Endpoints that hang hold up no other. Only the test's own loopback servers are contacted."""

import asyncio

import pytest

from benchmarks.cluster import Cluster
from radixq_gateway.dialects.registry import DIALECTS
from radixq_gateway.tasks.runner import TaskRunner
from radixq_shared.settings import RequestLimits, TaskSettings
from radixq_shared.store import task_schedule
from radixq_shared.store.task_schedule import TaskKind
from radixq_shared.store.tenants import webhooks
from tests.support.forks import Fork
from tests.support.servers import eventually
from tests.support.webhooks import hanging, receiving

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
async def as_in_serve(store):
    limits = RequestLimits(allow_private_urls=True)
    async with (
        TaskRunner.open(TaskSettings(), limits, store, DIALECTS) as runner,
        runner.handing_out(runner.run),
    ):
        yield


def assert_healthy_endpoint_is_served(db):
    """Behind the others' 1,000 events, it would wait for many times their timeout."""

    def announce(connection, kind, count):
        for number in range(count):
            webhooks.announce(connection, "ann", kind, f"batch_{number}")

    with hanging() as silent_url, receiving() as healthy:
        for url, kind in [*[(silent_url, "batch.failed")] * 5, (healthy.url, "batch.completed")]:
            db(webhooks.create, "ann", webhooks.Subscription("", url, [kind]), 16)
        db(announce, "batch.failed", 200)
        eventually(lambda: db.sql("SELECT 1 FROM tasks WHERE kind = 'webhook' AND leased"))
        db(announce, "batch.completed", 20)
        eventually(lambda: healthy.received.qsize() >= 20)


async def test_a_healthy_endpoint_gets_its_events_while_the_keys_others_hang(db, as_in_serve):
    await asyncio.to_thread(assert_healthy_endpoint_is_served, db)


@pytest.mark.slow
def test_so_it_does_on_celery(db, database_url, rabbitmq, tmp_path):
    with Cluster(rabbitmq.url, database_url, tmp_path, Fork) as cluster:
        cluster.tasks("--allow-private-urls").wait_until_ready()
        assert_healthy_endpoint_is_served(db)


def test_places_are_kept_for_owners_that_have_none(db):
    def lease(*owners):
        for owner in owners:
            for number in range(9):
                db(task_schedule.add, TaskKind.WEBHOOK, f"{owner}{number}", owner)
        leases = db(task_schedule.lease_due, TaskKind.WEBHOOK, 6, 4, 2)
        return sorted(each.subject[0] for each in leases)

    assert lease("a", "b") == ["a", "a", "b", "b"]
    assert lease("c") == ["c"]

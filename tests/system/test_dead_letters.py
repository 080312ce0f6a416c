"""A job outlives its message, whichever way that reaches the dead letters."""

import asyncio

import pytest

from benchmarks.cluster import Cluster
from radixq_shared.broker import Lane, RabbitBroker, Route
from radixq_shared.broker.session import SessionDelivery
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

WAYS = {"rejected": SessionDelivery.set_aside, "delivery_limit": SessionDelivery.give_back}


async def test_a_job_whose_message_died_is_published_again(rabbitmq, tmp_path):
    with Cluster(rabbitmq.url, f"sqlite:///{tmp_path}/radixq.db", tmp_path, Fork) as fleet:
        gateway, worker = fleet.gateway(), fleet.worker()
        worker.wait_until_ready().stop()
        server = Deployment(gateway, [], fleet.model, fleet.database)
        [(pool,)] = fleet.sql("SELECT pool FROM workers")
        broker, jobs = await RabbitBroker.connect(rabbitmq.url), []
        fleet.worker().wait_until_ready().process.kill()  # its pool takes jobs for a while yet

        def deaths():
            return [death for death in rabbitmq.deaths("radixq.dead") if pool in death]

        for reason, settle in WAYS.items():
            consumer = await broker.consume(Route(pool, Lane.INTERACTIVE), 1, settle)
            body = {"model": fleet.model, "prompt": "a", "max_tokens": 2}
            accepted = server.http.post(
                "/v1/completions", json=body, headers={"prefer": "respond-async"}
            )
            jobs.append(accepted.json()["id"])
            await asyncio.to_thread(eventually, lambda reason=reason: reason in str(deaths()))
            await consumer.cancel()
        await broker.close()

        fleet.worker()
        assert [server.ended(job).status for job in jobs] == ["completed"] * 2

"""Every role and command behind PgBouncer in transaction mode, with no flag for it."""

import asyncio

import httpx2
import pytest

from benchmarks.cluster import Cluster
from benchmarks.servers import PgBouncer
from benchmarks.traffic import audit, chats, resuming
from benchmarks.traffic.client import Client
from benchmarks.traffic.records import Fate
from tests.support.credentials import as_admin
from tests.support.deployments import run_radixq
from tests.support.forks import Fork
from tests.support.servers import required


@pytest.mark.slow
async def test_a_fleet_shares_two_sessions(rabbitmq, postgresql, tmp_path):
    with required(), PgBouncer.running(postgresql.port, default_pool_size=2) as pooler:
        url = pooler.url(postgresql.new_database())
        assert run_radixq("db", "upgrade", "--database", url).returncode == 0
        with Cluster(rabbitmq.url, url, tmp_path, Fork, migrate=False) as cluster:
            audit.count_endings(cluster)
            gateway, *_ = cluster.gateway(), cluster.worker("--step-ms", 1), cluster.tasks()
            cluster.wait_until_ready()
            client = Client(cluster.model, lambda: [gateway.url], seed=0)
            kinds = [chats.batch, *[chats.plain, chats.detached, resuming.resumable_stream] * 10]
            await asyncio.gather(*(kind(client) for kind in kinds))
            await client.close()
            assert {record.fate for record in client.records} == {Fate.ANSWERED}
            assert list(audit.violations(client.records, audit.stored_jobs(cluster), ())) == []

            admin = as_admin(cluster.database)
            async with httpx2.AsyncClient(base_url=gateway.url, headers=admin) as console:
                for page in ["overview", "activity?span=15m", "usage", "requests"] * 7:
                    (await console.get(f"/console/api/{page}")).raise_for_status()
            for _ in range(3):
                count = ["sql", "--format", "csv", "SELECT count(*) FROM request_log"]
                assert run_radixq(*count, "--database", url).stdout.split() == ["count", "50"]
            logs = "".join(role.log.read_text() for role in cluster.roles)
            assert "Traceback" not in logs
            assert "unavailable" not in logs

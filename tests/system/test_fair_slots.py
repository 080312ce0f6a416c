"""A key gets its answers, through RabbitMQ, while another's endless jobs fill the only worker."""

import pytest

from benchmarks.cluster import Cluster
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

SLOTS = 16


@pytest.fixture(scope="module")
def fleet(rabbitmq, postgresql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fair-slots")
    with Cluster(rabbitmq.url, postgresql.new_database(), folder, Fork) as cluster:
        gateway = cluster.gateway()
        cluster.worker("--step-ms", 10, "--max-running", SLOTS)
        cluster.wait_until_ready()
        yield Deployment(gateway, [], cluster.model, cluster.database)


def detach(server, count, **options):
    body = {"model": server.model, "prompt": "a", "ignore_eos": True} | options
    later = {"Prefer": "respond-async"}
    post = server.http.post
    return [post("/v1/completions", json=body, headers=later).json()["id"] for _ in range(count)]


@pytest.mark.parametrize(("jobs", "choices"), [(1, SLOTS), (6, SLOTS), (40, 1)])
def test_another_keys_jobs_end_before_any_of_the_floods(fleet, jobs, choices):
    def ended(job_ids):
        query = "SELECT id FROM jobs WHERE id = ANY(:ids) AND finished_at IS NOT NULL"
        return len(fleet.sql(query, ids=job_ids))

    flooding, other = fleet.with_new_key(), fleet.with_new_key()
    eventually(lambda: other.http.get("/v1/models").status_code == 200)
    flood = detach(flooding, jobs, n=choices, max_tokens=30_000)
    try:
        eventually(lambda: fleet.sql("SELECT 1 FROM workers WHERE running >= :n", n=SLOTS))
        more_than_a_share = detach(other, SLOTS, max_tokens=10)
        eventually(lambda: ended(more_than_a_share) == SLOTS)
        assert other.chat().usage.completion_tokens == 12
        assert not ended(flood)
    finally:
        for job_id in reversed(flood):
            flooding.http.post(f"/v1/jobs/{job_id}/cancel")
        eventually(lambda: ended(flood) == jobs)

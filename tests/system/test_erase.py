"""`radixq erase` beside a fleet that is running the team's work."""

from decimal import Decimal

import pytest

from benchmarks.cluster import Cluster
from radixq_shared.store.models import declared
from tests.support.deployments import Deployment, run_radixq
from tests.support.forks import Fork
from tests.support.servers import eventually
from tests.support.sse import read_events
from tests.support.stores import Harness


@pytest.mark.slow
def test_a_running_stream_stops_and_is_paid_for(rabbitmq, postgresql, tmp_path):
    url = postgresql.new_database()
    with Cluster(rabbitmq.url, url, tmp_path, Fork) as cluster:
        key = run_radixq("keys", "create", "legal", "--database", url).stdout.strip()
        prices = {"input_price": Decimal(10**6), "output_price": Decimal(10**6)}  # 1 a token
        Harness(cluster.database)(lambda sql: declared.write(sql, cluster.model, **prices))
        server = Deployment(cluster.gateway(), [], cluster.model, cluster.database, key=key)
        cluster.worker("--step-ms", 200).wait_until_ready()
        ended = server.complete("secret", max_tokens=2).usage

        body = {"model": cluster.model, "prompt": "secret", "max_tokens": 2000, "stream": True}
        with server.http.stream("POST", "/v1/completions", json=body) as response:
            events = read_events(response)
            job_id = next(events).data["id"]
            done = server.radixq("erase", "--team", "legal", "--yes")
            assert (done.returncode, done.stdout) == (0, "Erased requests: 2.\n")
            assert any("error" in event.data for event in events)

        eventually(lambda: server.ended(job_id).prompt_tokens)
        cut = server.ended(job_id)
        assert cut.status == "cancelled"
        assert cut.cost == cut.prompt_tokens + cut.completion_tokens > cut.prompt_tokens
        assert (
            server.sql("SELECT sum(cost) FROM usage_daily")[0][0] >= ended.total_tokens + cut.cost
        )
        assert not server.sql("SELECT * FROM job_contents")
        assert not any("Traceback" in role.log.read_text() for role in cluster.roles)

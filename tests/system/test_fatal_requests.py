"""A request that kills every worker that takes it, in a fleet that replaces its dead workers."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from benchmarks.cluster import Cluster
from benchmarks.stand_in.language import DIE, is_whole
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

NEIGHBOURS, TOKENS = 6, 300


def test_it_fails_after_five_workers_and_its_neighbours_complete(rabbitmq, postgresql, tmp_path):
    def answer(prompt):
        chunks = server.complete(prompt, max_tokens=TOKENS, stream=True)
        return "".join(choice.text for chunk in chunks for choice in chunk.choices)

    def is_over():
        if workers[-1].process.poll() is not None:
            workers.append(cluster.worker("--step-ms", 5))
        return all(each.done() for each in [fatal, *neighbours])

    with (
        ThreadPoolExecutor(NEIGHBOURS + 1) as clients,
        Cluster(rabbitmq.url, postgresql.new_database(), tmp_path, Fork) as cluster,
    ):
        workers = [cluster.worker("--step-ms", 200)]
        server = Deployment(cluster.gateway(), [], cluster.model, cluster.database)
        cluster.wait_until_ready()
        neighbours = [clients.submit(answer, "Hello") for _ in range(NEIGHBOURS)]
        eventually(lambda: len(cluster.sql("SELECT id FROM jobs WHERE attempts = 1")) == NEIGHBOURS)
        fatal = clients.submit(answer, DIE.decode())
        eventually(lambda: is_over() or len(workers) > 7, 200)

        assert len(workers) == 6
        with pytest.raises(openai.APIError, match="5 workers died") as failure:
            fatal.result()
        assert failure.value.code == "worker_died"
        for text in (each.result() for each in neighbours):
            assert (len(text), is_whole(text)) == (TOKENS, True)

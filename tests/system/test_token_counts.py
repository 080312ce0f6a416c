"""Every generated token is counted once, however its job ends."""

import time

import openai
import pytest

from benchmarks.cluster import Cluster
from tests.support import batches
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

ENDLESS = {"prompt": "abc", "max_tokens": 30_000}


@pytest.fixture(scope="module")
def cluster(rabbitmq, postgresql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    with Cluster(rabbitmq.url, postgresql.new_database(), folder, Fork) as cluster:
        cluster.gateway()
        yield cluster


@pytest.fixture
def fleet(cluster, request):
    """One stand-in worker, whose tokens are a letter each, for a model of this test's own."""
    model = f"{cluster.model}/{request.node.name}"
    worker = cluster.worker("--step-ms", 5, "--drain-timeout", 0, model=model).wait_until_ready()
    yield Deployment(cluster.roles[0], [worker], model, cluster.database)
    worker.process.kill()


def until_it_expires(server, seconds, once_begun=lambda: None):
    """The id of a stream, and how many tokens its client got."""
    headers = {"x-job-timeout": str(seconds)}
    stream = server.client.completions.create(
        model=server.model, **ENDLESS, stream=True, extra_headers=headers
    )
    chunks = [next(stream) for _ in range(10)]
    once_begun()
    with pytest.raises(openai.APIError, match="deadline"):
        chunks += stream
    return chunks[0].id, sum(len(chunk.choices[0].text) for chunk in chunks)


def detach(server, route="/v1/completions", timeout=600, **body):
    headers = {"prefer": "respond-async", "x-job-timeout": str(timeout)}
    return server.http.post(route, json={"model": server.model, **body}, headers=headers).json()[
        "id"
    ]


def test_a_stream_that_expires(fleet):
    job_id, received = until_it_expires(fleet, 2)
    row = fleet.ended(job_id)
    assert (row.status, row.prompt_tokens, row.completion_tokens) == ("expired", 3, received)


def test_a_stream_that_expires_after_its_worker_was_killed(fleet):
    job_id, received = until_it_expires(fleet, 2, fleet.workers[0].process.kill)
    eventually(lambda: fleet.ended(job_id).completion_tokens == received)


def test_a_job_that_is_cancelled_while_it_waits_for_its_next_worker(fleet):
    stream = fleet.client.responses.create(
        model=fleet.model, input="a", max_output_tokens=30_000, background=True, stream=True
    )
    job_id = next(stream).response.id
    events = [next(stream) for _ in range(20)]
    assert fleet.workers[0].stop() == 0
    cancelled = fleet.client.responses.cancel(job_id)
    with pytest.raises(openai.APIError, match="cancelled"):
        events += stream
    received = sum(len(e.delta) for e in events if e.type == "response.output_text.delta")
    row = fleet.ended(job_id)
    assert (cancelled.status, row.completion_tokens) == ("cancelled", received)
    assert row.prompt_tokens > 0


def test_tokens_that_the_engine_still_holds_when_a_job_is_cancelled(fleet):
    """Unwatched tokens reach the service twice a second."""
    for _ in range(3):
        job_id = detach(fleet, **ENDLESS)
        query = "SELECT 1 FROM request_log WHERE id = :id AND status = 'running'"
        eventually(lambda: fleet.sql(query, id=job_id))  # noqa: B023
        time.sleep(0.3)
        fleet.http.post(f"/v1/jobs/{job_id}/cancel")
        assert fleet.ended(job_id).completion_tokens > 1


def test_a_retried_job_is_one_request_with_the_tokens_of_both_runs(fleet):
    job_id = detach(fleet, timeout=0.5, prompt="abc", max_tokens=600)
    first = fleet.ended(job_id)
    assert (first.status, first.completion_tokens > 0) == ("expired", True)
    assert fleet.radixq("jobs", "retry", job_id).returncode == 0
    assert fleet.ended(job_id).status == "completed"
    query = (
        "SELECT requests, prompt_tokens, completion_tokens FROM usage_daily WHERE model = :model"
    )
    assert fleet.sql(query, model=fleet.model) == [(1, 6, first.completion_tokens + 600)]
    assert fleet.http.get(f"/v1/jobs/{job_id}").json()["result"]["usage"]["total_tokens"] == 603


@pytest.mark.parametrize("limit", [{"requests_per_minute": 3}, {"tokens_per_minute": 100}])
def test_a_keys_limits_pace_its_batches(guarded, limit):
    limited = guarded.with_new_key(**limit)
    lines = [batches.line(str(number), guarded.model) for number in range(200)]
    batch = batches.start(limited.client, batches.jsonl(lines))
    batches.until(limited.client, batch, lambda now: now.request_counts.completed)
    time.sleep(2)
    limited.chat()  # its own requests still pass
    assert limited.client.batches.retrieve(batch.id).request_counts.completed <= 10
    limited.client.batches.cancel(batch.id)

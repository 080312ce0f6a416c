"""A fleet of real gateways and services, whose stand-in engines never give an answer twice."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from benchmarks.cluster import Cluster
from benchmarks.stand_in.language import HANG, is_whole
from radixq_shared.store.jobs import checkpoints
from radixq_worker.engine.protocol import FLUSH_SECONDS
from tests.support.deployments import Deployment
from tests.support.forks import Fork
from tests.support.observing import Scrape, grep
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

FAST = ["--step-ms", 5, "--max-running", 8]


@pytest.fixture(scope="module")
def cluster(rabbitmq, postgresql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with Cluster(rabbitmq.url, postgresql.new_database(), folder, Fork) as ours:
        ours.gateway("--worker-wait", 2)
        yield ours


@pytest.fixture
def serve(cluster, request):
    """A function that starts workers for a model of this test's own, behind the one gateway."""
    server = Deployment(
        cluster.roles[0], [], f"{cluster.model}/{request.node.name}", cluster.database
    )

    def start(count, *flags):
        server.workers += [cluster.worker(*FAST, *flags, model=server.model) for _ in range(count)]
        for worker in server.workers:
            worker.wait_until_ready()
        assert server.model in [model.id for model in server.client.models.list()]
        return server

    yield start
    for worker in server.workers:
        worker.process.kill()


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def assert_whole(server, chunks, tokens):
    """The stand-in's tokens are letters, and each must have come in a chunk of its own."""
    text = text_of(chunks)
    assert is_whole(text)
    assert [len(text_of([chunk])) for chunk in chunks] == [0, *[1] * tokens, 0]
    assert server.client.chat.completions.retrieve(chunks[0].id).choices[0].message.content == text


def owner_of(server, job_id):
    [(owner,)] = server.sql("SELECT worker FROM jobs WHERE id = :id", id=job_id)
    return next((role for role in server.workers if role.worker_id == owner), None)


def detach(server, **body):
    body = {"model": server.model, "prompt": "", **body}
    headers = {"prefer": "respond-async"}
    return server.http.post("/v1/completions", json=body, headers=headers).json()["id"]


def test_a_stream_outlives_a_freeze_and_then_a_drain(cluster, serve):
    server = serve(2, "--drain-timeout", 0, "--broker", f"{cluster.broker_url}?heartbeat=1")
    stream = server.chat(max_tokens=600, stream=True)
    chunks = [next(stream)]
    first = owner_of(server, chunks[0].id)
    first.process.send_signal(signal.SIGSTOP)
    eventually(lambda: owner_of(server, chunks[0].id) not in (first, None))
    first.process.send_signal(signal.SIGCONT)  # its engine has run on, and it has tokens to send
    chunks += [next(stream) for _ in range(200)]
    assert owner_of(server, chunks[0].id).stop() == 0
    assert_whole(server, [*chunks, *stream], 600)
    assert server.ended(chunks[0].id).attempts == 3
    eventually(lambda: "Ended" in str(grep(chunks[0].id, server.workers)))
    events = {(e["message"], e.get("attempt")) for e in grep(chunks[0].id, server.roles)}
    assert events >= {("Accepted", None), ("Started", 1), ("Interrupted", 2), ("Ended", 3)}


def test_a_job_that_nobody_watches_goes_on_from_its_checkpoint(serve):
    server = serve(1, "--drain-timeout", 0)
    job_id = detach(server, prompt="a", max_tokens=800)
    eventually(lambda: owner_of(server, job_id))
    time.sleep(3 * FLUSH_SECONDS)
    assert server.workers.pop().stop() == 0
    with server.database.reading() as connection:
        saved = bytes(delta.token_ids[0] for delta in checkpoints.read(connection, job_id))
    assert len(saved) > 20

    assert serve(1).ended(job_id).attempts == 2
    text = server.http.get(f"/v1/jobs/{job_id}").json()["result"]["choices"][0]["text"]
    assert (len(text), is_whole(text), text.startswith(saved.decode())) == (800, True, True)


def test_a_request_that_hangs_the_engine_fails_and_its_neighbours_do_not(serve):
    server = serve(1, "--engine-timeout", 0.5)
    neighbours = [server.chat(max_tokens=800, stream=True) for _ in range(4)]
    with pytest.raises(openai.InternalServerError, match="crashed"):
        server.chat(HANG.decode())
    for stream in neighbours:
        assert_whole(server, chunks := list(stream), 800)
        assert server.ended(chunks[0].id).attempts > 1
    assert "The engine stopped answering" in server.workers[0].log.read_text()


def test_a_new_worker_gets_its_share_of_a_backlog_and_then_of_the_prompts(serve):
    server = serve(1)
    with ThreadPoolExecutor(6) as pool:  # one worker has slots for two of them
        job_ids = list(
            pool.map(lambda _: detach(server, prompt="a", n=4, max_tokens=30_000), range(6))
        )
    serve(2)
    query = "SELECT count(*) FROM jobs WHERE id = ANY(:ids) AND status = 'running' GROUP BY worker"
    eventually(lambda: server.sql(query, ids=job_ids) == [(2,)] * 3)
    for job_id in job_ids:
        server.http.post(f"/v1/jobs/{job_id}/cancel")
    busy = "SELECT 1 FROM workers WHERE model = :model AND running > 0"
    eventually(lambda: not server.sql(busy, model=server.model))
    server.client.models.list()  # which makes the gateway look at the fleet

    def ask(question):
        answers = [server.chat(f"{number} " * 500 + question, max_tokens=1) for number in range(24)]
        return [answer.usage.prompt_tokens_details.cached_tokens >= 1000 for answer in answers]

    assert not any(ask("Who?"))
    assert all(ask("Why?"))
    query = "SELECT DISTINCT worker FROM jobs WHERE model = :model AND completion_tokens = 1"
    assert len(server.sql(query, model=server.model)) == 3
    server.workers[0].process.kill()
    assert 0 < sum(ask("How?")) < 24


def test_outages_bring_refusals_that_leave_no_job(serve, rabbitmq, postgresql):
    server = serve(1)

    def assert_refused(message):
        with pytest.raises(openai.InternalServerError, match=message) as refusal:
            server.chat(timeout=10)
        assert refusal.value.response.headers["retry-after"]
        assert server.http.get("/ready").status_code == 503

    rabbitmq.set_alarm(True)
    try:
        eventually(lambda: not server.http.get("/ready").json()["broker"])
        assert_refused("broker is unavailable")
        time.sleep(2.5)  # until the worker has reported it too
        assert_refused("broker is unavailable")
    finally:
        rabbitmq.set_alarm(False)
    postgresql.stop()
    try:
        assert_refused("database is unavailable")
        assert Scrape(server.http.get("/metrics").text)("database_up") == 0
    finally:
        postgresql.start()
    server.database.close()  # or our own queries would use connections from before
    eventually(lambda: server.http.get("/ready").status_code == 200)

    with server.database.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE jobs ADD CHECK (completion_tokens <> 7) NOT VALID")
    with pytest.raises(openai.InternalServerError, match="see its log"):
        server.chat(max_tokens=7)  # its result cannot be stored, and still it ends

    assert server.workers[0].stop() == 0
    assert server.model not in [model.id for model in server.client.models.list()]
    with pytest.raises(openai.InternalServerError, match="No worker") as refusal:
        server.chat()
    assert (refusal.value.status_code, refusal.value.response.headers["retry-after"]) == (503, "2")
    jobs = server.sql("SELECT error_code FROM jobs WHERE model = :model", model=server.model)
    assert jobs == [("internal_error",)]

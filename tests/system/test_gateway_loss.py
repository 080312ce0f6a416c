"""Gateways that are stopped or killed, before stand-in engines that never give an answer twice."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from uuid import uuid4

import httpx2
import openai
import pytest

from benchmarks.cluster import Cluster
from benchmarks.stand_in.language import is_whole
from tests.support.deployments import ENVIRONMENT, Deployment, embedded
from tests.support.forks import Fork
from tests.support.servers import eventually
from tests.support.sse import chat_texts, read_events

pytestmark = pytest.mark.slow

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def cluster(rabbitmq, postgresql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateways")
    with Cluster(rabbitmq.url, postgresql.new_database(), folder, Fork) as ours:
        ours.worker("--step-ms", 5).wait_until_ready()
        yield ours
        assert not any("Traceback" in role.log.read_text() for role in ours.roles)


@pytest.fixture(scope="module")
def survivor(cluster):
    return gateway(cluster)


def gateway(cluster, *flags):
    return Deployment(cluster.gateway(*flags), [], cluster.model, cluster.database)


def replace(cluster, stopped):
    """Start a gateway on the same port, as a supervisor would."""
    stopped.gateway.process.wait(30)
    return gateway(cluster, "--port", httpx2.URL(stopped.url).port)


def stream(server, body, key=None, after=None):
    headers = {"Idempotency-Key": key, "Last-Event-ID": after}
    body = {"model": server.model, "messages": HELLO, "stream": True} | body
    given = {name: value for name, value in headers.items() if value}
    with server.http.stream("POST", CHAT, json=body, headers=given) as response:
        yield from read_events(response)


def assert_stored(server, events, tokens):
    """The stand-in's tokens are letters, and each must have had an event of its own."""
    stored = server.http.get(f"{CHAT}/{events[0].data['id']}").json()["choices"]
    texts = chat_texts(events)
    assert texts == [choice["message"]["content"] for choice in stored]
    assert all(is_whole(text) and len(text) == tokens for text in texts)
    assert len(events) == len(texts) * (tokens + 2) + 1


def test_a_stream_outlives_its_gateway_and_its_worker_at_once(cluster, survivor):
    model, key = f"{cluster.model}/both", uuid4().hex
    doomed, worker = (
        gateway(cluster),
        cluster.worker("--step-ms", 5, model=model).wait_until_ready(),
    )
    body = {"model": model, "max_tokens": 400, "n": 3}
    first = stream(doomed, body, key)
    events = list(islice(first, 60))
    worker.process.kill()
    doomed.gateway.process.kill()
    with suppress(httpx2.TransportError):
        for event in first:
            events.append(event)
    cluster.worker("--step-ms", 5, model=model)

    rest = stream(survivor, body, key, events[-1].id)
    events += islice(rest, 100)
    job = survivor.http.get(f"/v1/jobs/{events[0].data['id']}").json()
    assert (job["status"], job["attempts"]) == ("running", 2)  # so the stream is live
    events += rest
    assert_stored(survivor, events, 400)
    assert events == list(stream(survivor, body, key))


def test_a_drain_finishes_what_it_can_and_cuts_the_rest(cluster, survivor):
    server, key = gateway(cluster, "--drain-timeout", 2), uuid4().hex
    short = stream(server, {"max_tokens": 40})
    keyed, unkeyed = (stream(server, {"max_tokens": 900}, each) for each in (key, None))
    begun = [next(each) for each in (keyed, unkeyed, short)]
    assert server.gateway.stop() == 0

    assert_stored(survivor, [begun[2], *short], 40)
    *events, notice = begun[0], *keyed
    assert (notice.id, notice.data["error"]["code"]) == (None, "shutting_down")
    assert_stored(
        survivor, [*events, *stream(survivor, {"max_tokens": 900}, key, events[-1].id)], 900
    )
    *events, notice, _ = begun[1], *unkeyed
    assert notice.data["error"]["code"] == "shutting_down"
    job = survivor.http.get(f"/v1/jobs/{events[0].data['id']}?wait=30").json()
    assert job["result"]["choices"][0]["message"]["content"].startswith(chat_texts(events)[0])


@pytest.mark.parametrize("is_keyed", [True, False])
def test_the_sdk_retries_a_call_that_a_drain_cuts_and_it_has_one_job(cluster, is_keyed):
    server, mark = gateway(cluster, "--drain-timeout", 0), uuid4().hex
    statuses = []
    hooks = {"response": [lambda response: statuses.append(response.status_code)]}
    client = server.client.with_options(max_retries=8, http_client=httpx2.Client(event_hooks=hooks))
    headers = {"Idempotency-Key": mark} if is_keyed else {}
    query = "SELECT id, status FROM jobs JOIN job_contents ON id = job_id WHERE prompt = :mark"
    with ThreadPoolExecutor(1) as pool:
        options = {"model": server.model, "prompt": mark, "max_tokens": 400}
        call = pool.submit(client.completions.create, extra_headers=headers, **options)
        [(first_id, _)] = eventually(lambda: server.sql(query, mark=mark))
        server.gateway.process.send_signal(signal.SIGTERM)
        replace(cluster, server)
        answer = call.result()
    assert statuses == [503, 200]
    assert server.sql(query, mark=mark) == [(answer.id, "completed")]
    assert (answer.id == first_id) == is_keyed


def test_a_drain_refuses_requests_that_wait_for_a_worker(cluster):
    server = gateway(cluster, "--drain-timeout", 0)
    model = server.absent_model()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(server.chat, model=model)
        eventually(
            lambda: f'awaiting_worker{{model="{model}"}} 1' in server.http.get("/metrics").text
        )
        assert server.gateway.stop() == 0
        with pytest.raises(openai.InternalServerError, match="shutting down"):
            call.result()


def test_serve_does_not_generate_for_a_client_that_it_has_cut_off(tiny_model, tmp_path):
    with embedded(tiny_model("idefics3"), tmp_path) as server, ThreadPoolExecutor(1) as pool:
        body = {"model": server.model, "messages": HELLO, "max_tokens": 2000, "n": 128}
        later = {"Prefer": "respond-async"}
        job = server.http.post(CHAT, json=body | {"ignore_eos": True}, headers=later).json()
        eventually(lambda: server.sql("SELECT id FROM jobs WHERE status = 'running'"))
        poll = pool.submit(server.http.get, f"/v1/jobs/{job['id']}?wait=60")
        eventually(lambda: "radixq_http_requests_open 2" in server.http.get("/metrics").text)
        server.gateway.process.send_signal(signal.SIGINT)
        assert poll.result().json()["status"] == "running"
        assert server.gateway.process.wait(30) == 0
        assert "Waiting up to 0 s" in server.gateway.log.read_text()
        assert server.sql("SELECT status FROM jobs") == [("queued",)]


@pytest.mark.parametrize("has_broker", [False, True])
def test_the_gateway_and_the_worker_of_serve_share_one_drain(
    tiny_model, tmp_path, rabbitmq, has_broker
):
    flags = ["--broker", rabbitmq.url] if has_broker else []
    with embedded(tiny_model("idefics3"), tmp_path, "--drain-timeout", 1, *flags) as server:
        chunks = server.chat(max_tokens=2000, n=128, stream=True)
        next(chunks)
        server.gateway.process.send_signal(signal.SIGTERM if has_broker else signal.SIGINT)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(chunks)
        assert server.gateway.process.wait(30) == 0
        assert "Waiting up to 0 s" in server.gateway.log.read_text()


def test_an_id_from_before_a_retry_is_refused(survivor):
    body, key = {"max_tokens": 400}, uuid4().hex
    events = list(islice(stream(survivor, body, key), 40))
    job_id = events[0].data["id"]
    survivor.http.post(f"/v1/jobs/{job_id}/cancel")
    *_, ending, _ = stream(survivor, body, key, events[-1].id)
    assert ending.id
    assert ending.data["error"]["code"] == "cancelled"
    assert survivor.radixq("jobs", "retry", job_id).returncode == 0
    with pytest.raises(AssertionError, match="event_not_found"):
        next(stream(survivor, body, key, events[-1].id))


def test_the_example_prints_an_answer_whose_gateway_is_killed(cluster):
    server, mark = gateway(cluster), uuid4().hex
    example = Path(__file__).parents[2] / "examples" / "resume_a_stream.py"
    settings = ENVIRONMENT | {"RADIXQ_URL": server.url, "RADIXQ_MODEL": server.model}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, example, mark], env=settings, **pipes) as client:
        start = client.stdout.read(5)
        server.gateway.process.kill()
        replace(cluster, server)
        printed, notes = start + client.stdout.read(), client.stderr.read()
    assert (client.returncode, "[resuming]" in notes) == (0, True)
    query = "SELECT answer FROM job_contents WHERE prompt = :prompt"
    assert server.sql(query, prompt=f"user: {mark}") == [(printed.strip(),)]


def test_a_turn_joins_its_conversation_without_its_gateway(cluster, survivor):
    doomed, conversation = gateway(cluster), survivor.client.conversations.create().id
    body = {"model": cluster.model, "input": "Hello", "max_output_tokens": 200, "stream": True}
    key = {"Idempotency-Key": uuid4().hex}
    with doomed.client.responses.create(
        **body, conversation=conversation, extra_headers=key
    ) as events:
        response_id = next(events).response.id
        doomed.gateway.process.kill()
    survivor.ended(response_id)
    reply, question = survivor.client.conversations.items.list(conversation).data
    assert question.content[0].text == "Hello"
    assert reply.content[0].text == survivor.client.responses.retrieve(response_id).output_text
    assert len(reply.content[0].text) == 200

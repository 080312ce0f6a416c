"""Real workers that share a model's name, and differ in their flags or their weights."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import openai
import pytest
from safetensors.torch import load_file, save_file

from tests.support.deployments import fleet, start_role
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

RECOMMENDED = {"temperature": 0.7, "top_k": 1, "top_p": 0.8}
LONG_PROMPT = "Tell me a story. " * 10
LONG_ANSWER = 900


@pytest.fixture(scope="module")
def model(tiny_model, tmp_path_factory):
    folder = shutil.copytree(tiny_model("llama"), tmp_path_factory.mktemp("model") / "first")
    (folder / "generation_config.json").write_text(json.dumps(RECOMMENDED))
    return folder


@contextmanager
def workers_of_one_name(rabbitmq, postgresql, folder, *workers):
    """Each worker is a model's folder and its flags."""
    url = postgresql.new_database()
    with fleet(None, folder, rabbitmq.url, url, workers=0) as server, ExitStack() as stack:
        common = ["--served-model-name", server.model, "--device", "cpu"]
        common += ["--broker", rabbitmq.url, "--database", url]

        def start(model, *flags):
            return stack.enter_context(start_role(["worker", model, *flags, *common], folder))

        server.workers = [start(*worker) for worker in workers]
        for worker in server.workers:
            worker.wait_until_ready()
        server.client.models.list()  # which makes the gateway look at the fleet
        yield server
        logs = [role.log.read_text() for role in server.roles]
        assert not any("Traceback" in log for log in logs), "\n".join(logs)


@pytest.fixture(scope="module")
def mixed(model, rabbitmq, postgresql, tmp_path_factory):
    """A healthy worker, one with a short context, and one with the wrong task."""
    workers = [model], [model, "--context-length", 48], [model, "--task", "embed"]
    with workers_of_one_name(
        rabbitmq, postgresql, tmp_path_factory.mktemp("mixed"), *workers
    ) as server:
        yield server


def text_of(chunks):
    return "".join(chunk.choices[0].text for chunk in chunks if chunk.choices)


def status(server):
    return json.loads(server.radixq("status", "--format", "json").stdout)


def attempts_on(server, worker, job_ids):
    query = "SELECT id FROM attempt_log WHERE worker = :worker AND id = ANY(:ids)"
    return server.sql(query, worker=worker.worker_id, ids=list(job_ids))


def test_each_task_reaches_the_workers_that_have_it(mixed):
    assert {mixed.chat(max_tokens=2).usage.completion_tokens for _ in range(12)} == {2}
    for _ in range(6):
        assert mixed.client.embeddings.create(model=mixed.model, input="Hello").data[0].embedding


def test_a_prompt_that_is_too_long_for_one_worker_runs_on_another(mixed):
    answers = [mixed.complete(f"{n} {LONG_PROMPT}") for n in range(24)]
    assert {answer.usage.completion_tokens for answer in answers} == {12}
    assert attempts_on(mixed, mixed.workers[1], (answer.id for answer in answers))
    with pytest.raises(openai.BadRequestError, match=r"context length is \d{4} tokens"):
        mixed.complete(LONG_PROMPT * 40)


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_outgrows_its_worker_goes_on_elsewhere(mixed, stream):
    job_ids = []
    for number in range(40):
        answer = mixed.complete(f"{number}", max_tokens=80, stream=stream)
        chunks = list(answer) if stream else [answer]
        job_ids.append(chunks[0].id)
        assert mixed.ended(chunks[0].id).completion_tokens == 80
        # The short worker cannot even begin this one.
        undisturbed = mixed.complete(f"{number}", max_tokens=80, min_tokens=80)
        assert text_of(chunks) == undisturbed.choices[0].text
        if len(attempts_on(mixed, mixed.workers[1], job_ids)) >= 3:
            break
    assert attempts_on(mixed, mixed.workers[1], job_ids)


@pytest.mark.parametrize("stream", [False, True])
def test_a_truncated_prompt_stays_the_same_on_a_worker_with_another_context(mixed, stream):
    def complete(prompt, tokens, **options):
        return mixed.complete(prompt, max_tokens=60, truncate_prompt_tokens=tokens, **options)

    for number in range(40):
        answer = complete(prompt := f"{LONG_PROMPT}{number}", -1, stream=stream)
        chunks = list(answer) if stream else [answer]
        job = mixed.ended(chunks[0].id)
        if attempts_on(mixed, mixed.workers[1], [chunks[0].id]):
            break
    assert (job.prompt_tokens, job.completion_tokens) == (48 // 2, 60)
    assert text_of(chunks) == complete(prompt, 48 // 2).choices[0].text


def test_the_status_names_what_differs(mixed):
    health = status(mixed)["health"]
    assert health["verdict"] == "degraded"
    assert "differ in task" in str(health["problems"])
    assert "differ in context length" in str(health["problems"])


def test_options_that_are_left_out_come_from_the_model(mixed):
    def ask(**options):
        answer = mixed.complete("Once", **{"temperature": None} | options)
        shown = json.loads(mixed.radixq("jobs", "show", answer.id).stdout)
        return answer.choices[0].text, shown["request"]["sampling"]

    text, used = ask()
    assert text == mixed.complete("Once", temperature=0).choices[0].text
    assert RECOMMENDED.items() <= used.items()
    other_text, used = ask(top_k=0, top_p=1, seed=1)
    assert other_text != text
    assert (used["temperature"], used["top_k"], used["top_p"]) == (0.7, 0, 1)
    response = mixed.client.responses.create(model=mixed.model, input="Hi", max_output_tokens=2)
    assert (response.temperature, response.top_p) == (0.7, 0.8)


def other_weights(model, folder):
    """The same config and tokenizer, as after fine-tuning."""
    shutil.copytree(model, folder)
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"] = weights["model.norm.weight"].flip(0)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def begin_on(server, worker, stream):
    """A long job that this worker has begun: its id, and any chunks so far and the stream."""
    for number in range(100):
        body = {"prompt": f"{number}", "max_tokens": LONG_ANSWER}
        if stream:
            rest = server.complete(**body, stream=True)
            job_id = (first := next(rest)).id
        else:
            body |= {"model": server.model, "temperature": 0, "ignore_eos": True}
            headers = {"prefer": "respond-async"}
            job_id = server.http.post("/v1/completions", json=body, headers=headers).json()["id"]
        query = "SELECT worker FROM request_log WHERE id = :id AND worker IS NOT NULL"
        if eventually(lambda: server.sql(query, id=job_id)) == [(worker.worker_id,)]:  # noqa: B023
            return (body["prompt"], [first], rest) if stream else (body["prompt"], job_id)
        server.http.post(f"/v1/jobs/{job_id}/cancel")
    raise AssertionError("The worker got no job.")


@pytest.fixture
def two_versions(model, rabbitmq, postgresql, tmp_path):
    workers = [model, "--drain-timeout", 0], [other_weights(model, tmp_path / "second")]
    with workers_of_one_name(rabbitmq, postgresql, tmp_path, *workers) as server:
        yield server


def test_weights_are_replaced_with_no_failed_request(two_versions):
    server, is_over = two_versions, threading.Event()
    old, _ = server.workers
    report = status(server)
    versions = {worker["version"] for worker in report["workers"]}
    assert len(versions) == 2
    assert report["health"]["verdict"] == "degraded"
    assert "differ in version" in str(report["health"]["problems"])
    assert all(version in server.radixq("status").stdout for version in versions)

    def keep_asking(client):
        count = 0
        while not is_over.is_set():
            count += bool(list(server.complete(f"{client} {count}", stream=True)))
        return count

    with ThreadPoolExecutor(3) as clients:
        counts = [clients.submit(keep_asking, client) for client in range(3)]
        try:
            _, chunks, rest = begin_on(server, old, stream=True)
            old.process.send_signal(signal.SIGTERM)
            chunks += rest
            assert old.process.wait(60) == 0
        finally:
            is_over.set()
    assert all(count.result() for count in counts)
    row = server.ended(chunks[0].id)
    assert (row.status, row.worker) == ("completed", old.worker_id)
    assert row.completion_tokens == LONG_ANSWER
    assert not server.sql("SELECT id FROM request_log WHERE status = 'failed'")
    [only_problem] = status(server)["health"]["problems"]
    assert "`radixq tasks` is not running" in only_problem


def test_an_answer_never_goes_on_with_other_weights(two_versions, model, tmp_path):
    server = two_versions
    old, new = server.workers
    engine = old.engine()
    _, chunks, rest = begin_on(server, old, stream=True)
    engine.suspend()  # or the stream could end before chance brings this worker a second job
    try:
        prompt, job_id = begin_on(server, old, stream=False)
    finally:
        engine.resume()
    old.process.kill()
    with pytest.raises(openai.APIError, match="no worker with the same model"):
        chunks += rest
    assert server.ended(chunks[0].id).completion_tokens >= 1

    assert server.ended(job_id).attempts == 2
    restarted = server.http.get(f"/v1/jobs/{job_id}").json()["result"]["choices"][0]["text"]
    assert restarted == server.complete(prompt, max_tokens=LONG_ANSWER).choices[0].text

    # Nor does an engine that restarts, and finds other weights in its folder.
    shutil.copy(model / "model.safetensors", tmp_path / "second")
    new.engine().kill()
    eventually(lambda: "has changed since this worker started" in new.log.read_text(), 120)

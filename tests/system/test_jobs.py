"""Submit now, collect later."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import openai
import pytest

from tests.support.servers import eventually

ASYNC = {"Prefer": "respond-async"}
LONG = {"max_tokens": 2000, "n": 16}


def post(server, headers=ASYNC, **options):
    messages = [{"role": "user", "content": "Hello"}]
    body = {"model": server.model, "messages": messages, "max_tokens": 12, "temperature": 0}
    return server.http.post(
        "/v1/chat/completions", json=body | {"ignore_eos": True} | options, headers=headers
    )


def job(server, id, wait=0):
    return server.elsewhere.http.get(f"/v1/jobs/{id}", params={"wait": wait}).json()


def test_the_result_is_what_the_plain_call_returns(server):
    accepted = post(server, {"Prefer": "wait=0, Respond-Async"}, logprobs=True)
    queued = accepted.json()
    assert (accepted.status_code, accepted.headers["location"]) == (202, f"/v1/jobs/{queued['id']}")
    expected = {"object": "job", "status": "queued", "model": server.model, "attempts": 0}
    assert queued.items() >= (expected | {"worker": None, "result": None, "error": None}).items()

    done = job(server, queued["id"], wait=60)
    assert (done["status"], done["attempts"], done["result"]["id"]) == ("completed", 1, done["id"])
    assert done["worker"] in [worker.worker_id for worker in server.workers]
    assert (
        done["result"]["choices"][0]["message"] == post(server, {}).json()["choices"][0]["message"]
    )
    assert server.client.chat.completions.retrieve(done["id"]).to_dict() == done["result"]


def test_through_the_sdk_and_for_text_completions(server):
    queued = server.client.completions.create(model=server.model, prompt="a", extra_headers=ASYNC)
    done = server.client.get(f"/jobs/{queued.id}?wait=60", cast_to=object)
    assert (done["endpoint"], done["result"]["object"]) == ("/v1/completions", "text_completion")
    assert server.client.delete(f"/jobs/{queued.id}", cast_to=object)["deleted"]
    assert job(server, queued.id) == done | {"result": None}


def test_a_workers_refusal_is_the_jobs_error(server):
    done = job(server, post(server, logit_bias={"99999": 1}).json()["id"], wait=60)
    assert (done["status"], done["result"], done["error"]["param"]) == (
        "failed",
        None,
        "logit_bias",
    )


@pytest.mark.parametrize(
    ("headers", "options", "status", "param"),
    [
        ({}, {"store": False}, 400, "store"),
        ({}, {"stream": True}, 400, "stream"),
        ({}, {"model": "unknown"}, 404, "model"),
        *(({"X-Job-Timeout": t}, {}, 400, "X-Job-Timeout") for t in ("soon", "0", "nan", "1e9")),
    ],
    ids=str,
)
def test_refusals(server, headers, options, status, param):
    response = post(server, ASYNC | headers, **options)
    assert (response.status_code, response.json()["error"]["param"]) == (status, param)


def test_without_workers_a_job_waits_until_it_is_cancelled_or_expires(server):
    model = server.absent_model()
    patient = post(server, model=model).json()["id"]
    hurried = post(server, ASYNC | {"X-Job-Timeout": "0.2"}, model=model).json()["id"]
    assert job(server, hurried, wait=60)["error"]["code"] == "expired"
    assert job(server, patient, wait=0.1)["status"] == "queued"
    for _ in range(2):
        assert (
            server.elsewhere.http.post(f"/v1/jobs/{patient}/cancel").json()["status"] == "cancelled"
        )

    def listed(**query):
        page = server.http.get("/v1/jobs", params={"model": model, **query}).json()
        return [each["id"] for each in page["data"]], page["has_more"]

    assert listed() == ([hurried, patient], False)
    assert listed(limit=1, order="asc") == ([patient], True)
    assert listed(after=hurried) == ([patient], False)
    assert listed(status="expired") == ([hurried], False)


def test_cancelling_a_running_job_keeps_its_usage(server):
    id = post(server, **LONG).json()["id"]
    eventually(lambda: server.sql("SELECT 1 FROM workers WHERE running > 0 AND kv_used > 0"))
    server.elsewhere.http.post(f"/v1/jobs/{id}/cancel").raise_for_status()
    row = server.ended(id)
    assert row.status == "cancelled"
    assert 0 < row.completion_tokens < 16 * 2000


def test_a_repeated_idempotency_key_gets_the_first_job(server):
    key = {"Idempotency-Key": uuid4().hex}
    with ThreadPoolExecutor(8) as pool:
        gateways = [server, server.elsewhere] * 4
        [id] = {each.json()["id"] for each in pool.map(lambda s: post(s, ASYNC | key), gateways)}
    assert post(server.elsewhere, key).json() == job(server, id, wait=60)["result"]
    other = server.http.post(
        "/v1/completions", json={"model": server.model, "prompt": "a"}, headers=key
    )
    assert other.status_code == post(server, key, stream=True).status_code == 422


def test_a_named_stream_outlives_its_connection(server):
    options = {"model": server.model, "prompt": "a", "max_tokens": 300, "stream": True}
    options |= {
        "extra_headers": {"Idempotency-Key": uuid4().hex},
        "extra_body": {"ignore_eos": True},
    }
    with server.client.completions.create(**options) as stream:
        id = next(stream).id
    again = list(server.elsewhere.client.completions.create(**options))
    done = job(server, id)
    assert {chunk.id for chunk in again} == {id}
    assert "".join(chunk.choices[0].text for chunk in again) == done["result"]["choices"][0]["text"]
    assert done["result"]["usage"]["completion_tokens"] == 300


@pytest.mark.slow
def test_the_operators_commands(server):
    id = post(server, model=server.absent_model(), user="\x1b[2J").json()["id"]
    assert server.radixq("jobs", "cancel", id).returncode == 0
    listed = server.radixq(
        "jobs", "list", "--status", "cancelled", "--limit", 1, "--format", "json"
    )
    assert [each["id"] for each in json.loads(listed.stdout)] == [id]

    with server.database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE jobs SET model = '{server.model}' WHERE id = '{id}'")
    assert server.radixq("jobs", "retry", id).returncode == 0
    done = job(server, id, wait=60)
    shown = json.loads(server.radixq("jobs", "show", id).stdout)
    assert (done["status"], shown["result"]) == ("completed", done["result"])
    assert shown["request"]["prompts"][0]["messages"][0]["parts"] == ["Hello"]
    assert "is completed" in server.radixq("jobs", "retry", id).stderr


def test_an_unknown_job(server):
    for id in ("nothing", "a%00b", "chatcmpl-" + "0" * 37):
        with pytest.raises(openai.NotFoundError):
            server.client.get(f"/jobs/{id}", cast_to=object)

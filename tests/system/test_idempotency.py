"""An Idempotency-Key names one request, which runs once however often it is sent."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from sqlalchemy import text

from tests.support.chats import data_url, picture
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

ROUTE = "/v1/completions"


@pytest.fixture
def key():
    return {"Idempotency-Key": uuid4().hex}


def body(server, **changes):
    return {"model": server.model, "prompt": "Once", "max_tokens": 4, "ignore_eos": True} | changes


@pytest.mark.parametrize(
    "change", [{"prompt": "Twice"}, {"model": "unknown"}, {"max_tokens": 5}, {"stream": True}]
)
def test_another_body_is_refused(guarded, key, change):
    first = guarded.http.post(ROUTE, json=body(guarded), headers=key).json()
    second = guarded.elsewhere.http.post(ROUTE, json=body(guarded, **change), headers=key)
    assert (second.status_code, second.json()["error"]["code"]) == (422, "idempotency_key_reused")
    assert first["id"] not in second.text


def test_fields_in_another_order_are_a_repeat(guarded, key):
    fields = body(guarded, logit_bias={"5": 1, "6": 2.0})
    first = guarded.http.post(ROUTE, json=fields, headers=key).json()
    reordered = dict(reversed((fields | {"logit_bias": {"6": 2, "5": 1}, "seed": None}).items()))
    again = guarded.http.post(ROUTE, content=json.dumps(reordered, indent=2), headers=key)
    assert again.json() == first


def test_a_job_that_was_stored_without_a_digest_is_compared_by_its_request(guarded, key):
    first = guarded.http.post(ROUTE, json=body(guarded), headers=key).json()
    with guarded.database.writing() as connection:
        forget = "UPDATE job_contents SET request_digest = NULL WHERE job_id = :id"
        connection.execute(text(forget), {"id": first["id"]})
    assert guarded.http.post(ROUTE, json=body(guarded), headers=key).json() == first
    assert guarded.http.post(ROUTE, json=body(guarded, prompt="b"), headers=key).status_code == 422


@pytest.mark.parametrize("continues", [False, True])
def test_so_is_one_with_an_image_or_with_earlier_turns(guarded, key, continues):
    def send(words, **options):
        image = {"type": "input_image", "image_url": data_url(picture("red_circle"))}
        message = {"role": "user", "content": [image, {"type": "input_text", "text": words}]}
        return guarded.http.post("/v1/responses", json=fields | {"input": [message]}, **options)

    fields = {"model": guarded.model, "instructions": "Be brief.", "max_output_tokens": 2}
    if continues:
        fields["previous_response_id"] = send("a").json()["id"]
    first = send("b", headers=key).json()
    with guarded.database.writing() as connection:
        forget = "UPDATE job_contents SET request_digest = NULL WHERE job_id = :id"
        connection.execute(text(forget), {"id": first["id"]})
    assert send("b", headers=key).json() == first
    assert send("c", headers=key).status_code == 422


def test_a_result_that_is_not_stored_waits_for_its_repeat(guarded, key):
    options = {"model": guarded.model, "prompt": "a", "max_tokens": 200, "stream": True}
    options |= {"extra_headers": key, "extra_body": {"ignore_eos": True, "store": False}}
    with guarded.client.completions.create(**options) as stream:
        job_id = next(stream).id
    texts = set()
    for _ in range(2):  # the first repeat's answer may be lost too
        again = list(guarded.elsewhere.client.completions.create(**options))
        assert {chunk.id for chunk in again} == {job_id}
        texts.add("".join(chunk.choices[0].text for chunk in again))
    assert len(texts) == 1
    assert (guarded.ended(job_id).status, guarded.ended(job_id).completion_tokens) == (
        "completed",
        200,
    )

    with guarded.database.writing() as connection:
        age = "UPDATE jobs SET finished_at = finished_at - interval '30 s' WHERE id = :id"
        connection.execute(text(age), {"id": job_id})
    eventually(lambda: not guarded.sql("SELECT 1 FROM job_contents WHERE job_id = :id", id=job_id))
    gone = guarded.http.post(ROUTE, json=body(guarded), headers=key)
    assert (gone.status_code, gone.json()["error"]["code"]) == (409, "idempotency_conflict")


@pytest.mark.parametrize("limit", ["max_in_flight", "requests_per_minute", "tokens_per_minute"])
def test_a_repeat_counts_against_no_limit(guarded, key, limit):
    limited = guarded.with_new_key(**{limit: 1})

    def send(gateway):
        return gateway.http.post(ROUTE, json=body(guarded, max_tokens=30), headers=key)

    with ThreadPoolExecutor(50) as clients:
        answers = list(clients.map(send, [limited, limited.elsewhere] * 25))
    assert [answer.status_code for answer in answers] == [200] * 50
    assert len({answer.json()["id"] for answer in answers}) == 1


def test_the_request_does_not_reach_the_log(guarded, key):
    fields = {"model": guarded.model, "input": "my pin is 4711", "max_output_tokens": 1}
    guarded.http.post("/v1/responses", json=fields, headers=key).raise_for_status()
    assert "is 4711" not in guarded.gateway.log.read_text()

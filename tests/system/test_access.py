"""Keys, tenants and their limits, on two gateways."""

import asyncio
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

import httpx2
import openai
import pytest

from radixq_shared import messages
from radixq_shared.broker import Lane, RabbitBroker, Route
from radixq_shared.messages import Work
from radixq_shared.store.tenants import webhooks
from tests.support.batches import ended, jsonl, line, start
from tests.support.chats import Chat, picture
from tests.support.servers import eventually
from tests.support.stores import Harness

pytestmark = pytest.mark.slow

ASYNC = {"Prefer": "respond-async"}


@pytest.fixture(scope="module")
def alice(guarded):
    return guarded.with_new_key()


@pytest.fixture(scope="module")
def things(alice):
    """One of everything that a key can own, by the path parameter that names it."""
    batch = ended(alice.client, start(alice.client, jsonl([line("a", alice.model)])))
    response = alice.client.responses.create(model=alice.model, input="Hi", max_output_tokens=1)
    # The route would refuse every URL here.
    subscription = webhooks.Subscription("hook", "http://hook.test/", ["batch.expired"])
    tenant = alice.tenant_of(alice.name)
    endpoint = Harness(alice.database)(webhooks.create, tenant, subscription, 1)
    conversation = alice.client.conversations.create(items=[{"role": "user", "content": "Hi"}])
    return {
        "conversation_id": conversation.id,
        "item_id": alice.client.conversations.items.list(conversation.id).first_id,
        "completion_id": alice.chat().id,
        "job_id": alice.complete("Hi").id,
        "response_id": response.id,
        "file_id": batch.output_file_id,
        "batch_id": batch.id,
        "endpoint_id": endpoint.id,
    }


@pytest.fixture(scope="module")
def routes(guarded, things):
    """Every method and path that the gateway describes, and whether it names one of the things."""
    paths = guarded.http.get("/openapi.json").json()["paths"]
    values = things | {"name": guarded.model}
    found = [
        (method, path.format(**values), any(f"{{{name}}}" in path for name in things))
        for path, operations in paths.items()
        for method in operations
    ]
    assert len(found) > 40
    undescribed = ["/openapi.json", "/nothing", f"/sglang/{guarded.model}/get_model_info"]
    return found + [("get", path, False) for path in undescribed]


def test_every_route_refuses_a_missing_wrong_or_revoked_key(guarded, routes):
    revoked = guarded.with_new_key()
    gateways = (revoked, revoked.elsewhere)
    assert all(gateway.client.models.list().data for gateway in gateways)
    assert guarded.radixq("keys", "revoke", revoked.name).returncode == 0
    eventually(lambda: all(g.http.get("/v1/models").status_code == 401 for g in gateways), 5)

    wrong = ["", f"Basic {guarded.key}", f"Bearer {guarded.key[1:]}", f"Bearer {revoked.key}"]
    with httpx2.Client(base_url=guarded.url) as http:
        for method, path, _ in routes:
            for authorization in wrong:
                headers = {"authorization": authorization} if authorization else {}
                response = http.request(method, path, headers=headers)
                if path in ("/health", "/ready", "/startupz", "/livez", "/readyz"):
                    assert response.status_code == 200
                else:
                    assert response.status_code == 401, path
                    error = response.json()["error"]
                    if path.startswith("/v1/messages"):
                        assert error["type"] == "authentication_error"
                    else:
                        assert error["code"] == "invalid_api_key"


def test_every_route_hides_one_tenants_things_from_another(guarded, alice, things, routes):
    bob = guarded.with_new_key().elsewhere
    for method, path, names_a_thing in routes:
        response = bob.http.request(method, path, json={} if method == "post" else None)
        if names_a_thing:
            assert response.status_code == 404, (method, path)
            if method == "get":
                assert [who.http.get(path).status_code for who in (alice, guarded)] == [200, 200]
        else:
            assert not any(id in response.text for id in things.values()), path
        if path == "/flush_cache":
            assert response.json()["error"]["code"] == "admin_required"

    lists = ("chat/completions?order=desc", "jobs", "files", "batches", "webhook_endpoints")
    for who in (alice, guarded):
        seen = "".join(who.http.get(f"/v1/{path}").text for path in lists)
        unlisted = ("conversation_id", "item_id")
        assert all(id in seen for name, id in things.items() if name not in unlisted)
    assert bob.http.get(f"/v1/jobs?batch_id={things['batch_id']}").json()["data"] == []

    with pytest.raises(openai.NotFoundError):
        bob.client.responses.create(model=bob.model, previous_response_id=things["response_id"])
    source = alice.client.batches.retrieve(things["batch_id"]).input_file_id
    with pytest.raises(openai.NotFoundError):
        bob.client.batches.create(
            input_file_id=source, endpoint="/v1/responses", completion_window="24h"
        )
    # Nor can a batch's line reach what its key cannot.
    lines = [line("a", bob.model, url="/v1/responses", previous_response_id=things["response_id"])]
    assert ended(bob.client, start(bob.client, jsonl(lines), "/v1/responses")).error_file_id


def test_only_an_admin_sees_the_fleet(guarded, alice, things):
    path = f"/v1/jobs/{things['job_id']}"
    assert alice.http.get(path).json()["worker"] is None
    assert guarded.http.get(path).json()["worker"] == guarded.gateway.worker_id
    assert guarded.http.post("/flush_cache").status_code == 200
    assert alice.ended(things["job_id"]).key_name == alice.name


def test_caches_and_idempotency_keys_do_not_cross_keys(guarded, alice):
    bob, chat = guarded.with_new_key(), Chat([[picture("stop"), uuid4().hex]]).for_openai()
    answers = [who.chat(chat) for who in (alice, bob, alice)]
    cached = [answer.usage.prompt_tokens_details.cached_tokens for answer in answers]
    assert cached[1:] == [0, answers[0].usage.prompt_tokens - 1]

    options = {"model": alice.model, "prompt": "a", "extra_headers": {"Idempotency-Key": "same"}}
    assert len({who.client.completions.create(**options).id for who in (alice, bob)}) == 2


def change_jobs(view, assignment):
    """Lock one row at a time, or this could deadlock with a worker's group commit."""
    for (id,) in view.sql("SELECT id FROM jobs WHERE key_name = :k", k=view.name):
        with view.database.writing() as connection:
            connection.exec_driver_sql(f"UPDATE jobs SET {assignment} WHERE id = '{id}'")


def refusals(view, count, **body):
    """The responses to requests made at once, on both gateways, that were refused."""
    body = {"model": view.model, "prompt": "a", "max_tokens": 1} | body

    def post(gateway):
        return gateway.http.post("/v1/completions", json=body, headers=ASYNC)

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(post, ([view, view.elsewhere] * count)[:count]))
    assert {response.status_code for response in responses} <= {202, 429}
    return [response for response in responses if response.status_code == 429]


def test_requests_a_minute(guarded):
    view = guarded.with_new_key(requests_per_minute=6)
    first = view.client.completions.with_raw_response.create(model=view.model, prompt="a")
    assert first.headers["x-ratelimit-remaining-requests"] == "5"
    refused = refusals(view, 16)
    assert len(refused) == 11
    headers = refused[0].headers
    assert (headers["x-ratelimit-limit-requests"], headers["x-ratelimit-remaining-requests"]) == (
        "6",
        "0",
    )
    assert 30 < int(headers["retry-after"]) <= 60
    assert re.fullmatch(r"\d+s", headers["x-ratelimit-reset-requests"])
    assert view.sql("SELECT count(*) FROM request_log WHERE key_name = :k", k=view.name) == [(6,)]

    change_jobs(view, "created_at = created_at - interval '1 minute'")
    assert not refusals(view, 6)


def test_tokens_a_minute_count_the_true_usage_once_it_is_known(guarded):
    view = guarded.with_new_key(tokens_per_minute=300)
    assert view.complete([5] * 10, max_tokens=1000, stop_token_ids=[7], logit_bias={"7": 100})
    assert view.complete([5] * 200, max_tokens=89).usage.total_tokens == 289
    change_jobs(view, "created_at = created_at - interval '1 hour'")  # as if they had run long
    with pytest.raises(openai.RateLimitError, match="300 tokens a minute") as caught:
        view.elsewhere.complete("a")
    assert caught.value.response.headers["x-ratelimit-remaining-tokens"] == "0"


def test_jobs_in_flight(guarded):
    view, absent = guarded.with_new_key(max_in_flight=3), guarded.absent_model()
    assert len(refusals(view, 10, model=absent)) == 7
    first = view.http.get("/v1/jobs").json()["first_id"]
    view.http.post(f"/v1/jobs/{first}/cancel").raise_for_status()
    assert len(refusals(view, 2, model=absent)) == 1


def test_a_flood_does_not_starve_another_key(guarded, alice):
    flooder, size = guarded.with_new_key(), 500
    assert not refusals(flooder, size, max_tokens=400, ignore_eos=True)
    query = "SELECT count(*) FROM request_log WHERE key_name = :k AND total_ms IS NOT NULL"
    [(before,)] = guarded.sql(query, k=flooder.name)
    alice.chat(max_tokens=1)
    [(after,)] = guarded.sql(query, k=flooder.name)
    assert before < size - 300  # in a plain queue, all the rest would have gone first
    assert after - before < 150
    change_jobs(flooder, "deadline = now()")
    eventually(lambda: guarded.sql(query, k=flooder.name) == [(size,)])


def test_the_commands(guarded):
    created = guarded.radixq("keys", "create", "carol", "--requests-per-minute", 9)
    [key] = created.stdout.splitlines()
    assert replace(guarded, key=key).elsewhere.chat().usage.completion_tokens == 12
    assert "keys rotate carol" in guarded.radixq("keys", "create", "carol").stderr
    assert guarded.radixq("keys", "limit", "carol", "--max-in-flight", 2).returncode == 0
    listed = guarded.radixq("keys", "list", "--format", "json").stdout
    [carol] = [each for each in json.loads(listed) if each["name"] == "carol"]
    assert (carol["admin"], carol["requests_per_minute"], carol["max_in_flight"]) == (
        False,
        9,
        2,
    )
    assert key not in listed + str(guarded.sql("SELECT * FROM api_keys"))


def test_private_urls_are_refused_and_nothing_secret_is_logged(guarded):
    secret = uuid4().hex
    url = f"http://me:{secret}@intranet.test/a.png?token={secret}"
    with pytest.raises(openai.BadRequestError, match="--allow-private-urls") as caught:
        guarded.client.webhooks.create(name="a", url=url, event_types=["job.failed"])
    assert secret not in caught.value.message
    content = [{"type": "text", "text": secret}, {"type": "image_url", "image_url": {"url": url}}]
    with pytest.raises(openai.BadRequestError, match="--allow-private-urls"):
        guarded.chat([{"role": "user", "content": content}])
    guarded.chat(secret)
    guarded.http.get(f"/v1/jobs/{secret}?key={secret}")
    for role in guarded.roles:
        assert not re.search(f"{secret}|{re.escape(guarded.key)}|guest", role.log.read_text())


async def test_messages_that_cannot_be_read_stop_nobody(guarded, rabbitmq):
    [(pool,)] = guarded.sql("SELECT pool FROM workers WHERE model = :m", m=guarded.model)
    broker, route = await RabbitBroker.connect(rabbitmq.url), Route(pool, Lane.INTERACTIVE)
    from_a_later_release = b"\x92\x02" + messages.encode(Work("job", 1))[2:]
    bodies = [b"", b"junk", pickle.dumps(Work("job", 1)), from_a_later_release]
    for body in bodies * 5:  # more than the worker takes at once
        await broker.publish(route, body)
        broker.send(guarded.gateway.worker_id, body)

    def set_aside():
        return guarded.gateway.log.read_text().count("Setting a message aside")

    await asyncio.to_thread(eventually, lambda: set_aside() >= 20, 60)
    assert (await asyncio.to_thread(guarded.chat)).usage.completion_tokens == 12
    assert await broker.backlog(route) == 0
    await broker.close()
    assert set_aside() == 20


def test_one_request_with_many_choices_does_not_starve_another_key(guarded, alice):
    greedy = guarded.with_new_key()
    assert not refusals(greedy, 20, prompt=["a"] * 8, n=128, max_tokens=200, ignore_eos=True)
    query = "SELECT status FROM request_log WHERE key_name = :k"
    eventually(lambda: ("running",) in guarded.sql(query, k=greedy.name))
    alice.chat(max_tokens=1)
    assert ("completed",) not in guarded.sql(query, k=greedy.name)
    for job in greedy.http.get("/v1/jobs").json()["data"]:
        greedy.http.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()

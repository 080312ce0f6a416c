"""Large results, bodies and images, in a gateway whose memory is capped."""

import io
import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from PIL import Image

from benchmarks.cluster import Cluster
from benchmarks.large_results import download, store_result
from radixq_shared.store.tenants import keys
from radixq_shared.store.tenants.tenants import Quota
from radixq_shared.store.workers import WorkerState
from tests.support.chats import Chat
from tests.support.credentials import bearer
from tests.support.memory_caps import memory_cap, with_small_stacks
from tests.support.stores import Harness

CHAT = "/v1/chat/completions"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Rig:
    """A gateway that has answered one request. Its model has no worker, so jobs are detached."""

    def __init__(self, cluster, *flags):
        self.db = Harness(cluster.database)
        self.db.heartbeat("w", WorkerState.STOPPED, accepts_images=True)
        self.gateway = cluster.gateway(*flags).wait_until_ready()
        assert self.post(chat("Hi")).status_code == 202

    def post(self, body, headers=None):
        headers = {"prefer": "respond-async"} | (headers or {})
        return httpx2.post(self.gateway.url + CHAT, content=body, headers=headers, timeout=120)

    def capped(self, megabytes):
        return memory_cap(megabytes, self.gateway.process.pid)


@pytest.fixture
def cluster(rabbitmq, database, database_url, tmp_path):
    with Cluster(rabbitmq.url, database_url, tmp_path, with_small_stacks, migrate=False) as cluster:
        yield cluster


def chat(*contents, **fields):
    messages = [{"role": "user", "content": content} for content in contents]
    return json.dumps({"model": "m", "messages": messages} | fields).encode()


def at_once(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def test_a_result_is_sent_in_less_memory_than_it_takes(cluster):
    job_id, rig = store_result(cluster.database, choices=24), Rig(cluster)
    with rig.capped(30):
        assert download(f"{rig.gateway.url}/v1/jobs/{job_id}") > 50e6


@pytest.mark.parametrize("last", ["", "😀"], ids=["ascii", "emoji"])
def test_a_15_mb_prompt_costs_under_200_mb(cluster, last):
    """With one emoji, Python keeps four bytes for every character."""
    rig, csv = Rig(cluster), '1024,"Smith, J",3.14\n' * 715_000 + last
    with rig.capped(200):
        answer = rig.post(chat("Sum it.", csv), {"idempotency-key": "a"})
    assert answer.status_code == 202
    [(prompt,)] = cluster.sql(
        "SELECT prompt FROM job_contents WHERE job_id = :id", id=answer.json()["id"]
    )
    assert len(csv) > 15e6
    assert prompt == f"user: Sum it.\nuser: {csv}"


@on_sqlite
def test_many_tiny_values_are_refused_while_they_are_bytes(cluster):
    rig = Rig(cluster)
    with rig.capped(100):
        answer = rig.post(b"[%b0]" % (b'"ab",' * 3_900_000))
    assert "--max-json-values" in answer.json()["error"]["message"]


@on_sqlite
def test_large_bodies_take_turns(cluster):
    rig, body = Rig(cluster, "--max-body-bytes", 10**7), chat("a" * 9_900_000, model="absent")
    with rig.capped(120):
        assert at_once(24, lambda: rig.post(body).status_code) == [404] * 24


@on_sqlite
def test_a_key_at_its_limit_is_refused_before_its_bodies_are_read(cluster):
    rig = Rig(cluster)
    key = rig.db(keys.create, "ann", False, Quota(requests_per_minute=2))
    first, body = chat("a" * 2_000_000), chat("a" * 57_000_000)
    repeatable = bearer(key) | {"idempotency-key": "a"}
    accepted = rig.post(first, repeatable).raise_for_status().json()
    rig.post(chat("Hi"), bearer(key)).raise_for_status()

    def with_urllib():
        """It asks for the connection to be closed after the answer."""
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urllib.request.urlopen(
                urllib.request.Request(rig.gateway.url + CHAT, body, bearer(key))
            )
        with refusal.value as answer:
            return answer.code

    with rig.capped(50), openai.OpenAI(base_url=f"{rig.gateway.url}/v1", api_key=key) as client:
        assert at_once(16, with_urllib) == [429] * 16
        with pytest.raises(openai.RateLimitError, match="2 requests a minute"):
            client.with_options(max_retries=0).completions.create(
                model="m", prompt="a" * 57_000_000
            )
        assert rig.post(body, bearer(key) | {"idempotency-key": "b"}).status_code == 429
    assert rig.post(first, repeatable).json()["id"] == accepted["id"]


@on_sqlite
def test_a_key_decodes_one_of_the_largest_images_at_a_time(cluster):
    Image.new("RGB", (8000, 8000), "red").save(file := io.BytesIO(), "PNG", compress_level=1)
    rig, png = Rig(cluster), file.getvalue()
    body = chat(messages=Chat([[png + bytes(n) for n in range(2)]]).for_openai())
    with rig.capped(480):  # each takes 256 MB
        assert at_once(2, lambda: rig.post(body).status_code) == [202] * 2

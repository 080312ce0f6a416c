"""Two fleets on one RabbitMQ virtual host, whose models and databases have the same names."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest

from benchmarks.cluster import Cluster
from benchmarks.stand_in.language import is_whole
from radixq_shared.broker.queues import DEAD_LETTERS
from tests.support import batches
from tests.support.credentials import admin_token
from tests.support.forks import Fork
from tests.support.webhooks import receiving

pytestmark = pytest.mark.slow

MODEL = "stand-in/twin"
CALLS, BATCHES, LINES, TOKENS = 8, 3, 5, 12

# A lease that reaches the wrong fleet is dropped there, runs out, and is handed out again.
RECORD_LOST_LEASES = (
    "CREATE TABLE lost_leases (kind text)",
    """CREATE TRIGGER record_lost_lease AFTER UPDATE OF lease ON tasks WHEN OLD.leased
       BEGIN INSERT INTO lost_leases VALUES (OLD.kind); END""",
)


@pytest.fixture
def fleets(rabbitmq, tmp_path):
    with ExitStack() as stack:
        clusters = {}
        for name in ("east", "west"):
            (folder := tmp_path / name).mkdir()
            cluster = Cluster(rabbitmq.url, f"sqlite:///{folder}/radixq.db", folder, Fork, MODEL)
            clusters[name] = stack.enter_context(cluster)
            with cluster.database.writing() as connection:
                for statement in RECORD_LOST_LEASES:
                    connection.exec_driver_sql(statement)
            cluster.gateway("--allow-private-urls")
            cluster.worker("--step-ms", 2)
            cluster.tasks("--allow-private-urls")
        for cluster in clusters.values():
            cluster.wait_until_ready()
        yield clusters


def use_every_queue(name, cluster):
    url, key = f"{cluster.roles[0].url}/v1", admin_token(cluster.database)
    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client, receiving() as receiver:
        hook = client.webhooks.create(name=name, url=receiver.url, event_types=["batch.completed"])
        ids = [f"{name} {number}" for number in range(LINES)]
        lines = batches.jsonl(batches.line(id, MODEL, name, max_tokens=TOKENS) for id in ids)
        started = [batches.start(client, lines) for _ in range(BATCHES)]

        # The prompts share a long prefix, so later calls go through the worker's own queue.
        messages = [{"role": "user", "content": f"{name} " * 200}]
        request = {"model": MODEL, "messages": messages, "max_tokens": TOKENS}
        answers = []
        for _ in range(CALLS):
            answers.append(client.chat.completions.create(**request).choices[0].message.content)
            chunks = client.chat.completions.create(**request, stream=True)
            answers.append("".join(chunk.choices[0].delta.content or "" for chunk in chunks))
        for batch in started:
            results = dict(batches.answers(client, batches.ended(client, batch)))
            assert sorted(results) == ids
            answers += results.values()
        assert all(len(answer) == TOKENS and is_whole(answer) for answer in answers)

        deliveries = [receiver.received.get(timeout=60) for _ in started]
        events = [client.webhooks.unwrap(*each, secret=hook.signing_secret) for each in deliveries]
        assert {event.data.id for event in events} == {batch.id for batch in started}


def test_neither_fleet_takes_a_message_of_the_other(fleets, rabbitmq):
    dead_letters = rabbitmq.messages()[DEAD_LETTERS.name]
    with ThreadPoolExecutor() as pool:
        list(pool.map(use_every_queue, fleets, fleets.values()))

    for cluster in fleets.values():
        assert cluster.sql("SELECT kind FROM lost_leases") == []
        # A job whose message went to the other fleet would have been published again by the sweep.
        assert not any("Requeued" in role.log.read_text() for role in cluster.roles)
        jobs = cluster.sql("SELECT worker, attempts, status FROM jobs")
        own = (cluster.roles[1].worker_id, 1, "completed")
        assert jobs == [own] * (2 * CALLS + BATCHES * LINES)
    assert rabbitmq.messages()[DEAD_LETTERS.name] == dead_letters
